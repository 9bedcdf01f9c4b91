#ifndef IO_H
#define IO_H

#include "check.h"
#include <string.h>
#include <unistd.h>

#define IGNORE MPI_STATUS_IGNORE

static int rank, size;
/* The same on all ranks, in the current directory. */
static char path[64];

static inline void start(int *argc, char ***argv)
{
    int id = (int)getpid();

    MPI_Init(argc, argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Bcast(&id, 1, MPI_INT, 0, MPI_COMM_WORLD);
    snprintf(path, sizeof path, "io.%d.tmp", id);
}

/* Opens `path` on all ranks. Errors on the result end the job. */
static inline MPI_File open_file(int amode, MPI_Info info)
{
    MPI_File file;

    EQUAL(MPI_File_open(MPI_COMM_WORLD, path, amode, info, &file), MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    return file;
}

static inline MPI_File scratch_file(MPI_Info info)
{
    return open_file(MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info);
}

/* Reads `path` without MPI, and returns its length. */
static inline long slurp(void *into, long room)
{
    FILE *plain = fopen(path, "rb");

    CHECK(plain, "cannot open %s", path);
    long len = (long)fread(into, 1, room, plain);
    fclose(plain);
    return len;
}

static inline int count_of(const MPI_Status *status, MPI_Datatype type)
{
    int count;

    MPI_Get_count(status, type, &count);
    return count;
}

#endif
