// Usage: io_failures FULL FROZEN CLOSED
// These are folders with 1 MiB of room, on a read-only file system, and without permission. Every
// rank gets the error, with the path and the cause, and the file stays usable.
#include "io.h"

enum { BYTES = 2 << 20, RECORD = 256 };

static void failed(int code, int class, const char *cause)
{
    char text[MPI_MAX_ERROR_STRING];
    int len;

    FAILS(code, class);
    MPI_Error_string(code, text, &len);
    CHECK(strstr(text, path) && strstr(text, cause), "the error is \"%.400s\"", text);
}

static int create_in(const char *folder, MPI_File *file)
{
    int amode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;

    snprintf(path, sizeof path, "%s/data", folder);
    return MPI_File_open(MPI_COMM_WORLD, path, amode, MPI_INFO_NULL, file);
}

int main(int argc, char **argv)
{
    static char data[BYTES];
    MPI_Datatype record, view;
    MPI_Request request;
    MPI_File file;

    start(&argc, &argv);
    failed(create_in(argv[2], &file), MPI_ERR_READ_ONLY, "Read-only");
    failed(create_in(argv[3], &file), MPI_ERR_ACCESS, "Permission denied");
    EQUAL(create_in(argv[1], &file), MPI_SUCCESS);
    failed(MPI_File_preallocate(file, BYTES), MPI_ERR_NO_SPACE, "No space");
    int last_only = rank == size - 1 ? BYTES : 0;
    failed(MPI_File_write_at_all(file, 0, data, last_only, MPI_BYTE, IGNORE), MPI_ERR_NO_SPACE, "No space");

    /* With holes, the records are written in batches. */
    MPI_Type_contiguous(RECORD, MPI_BYTE, &record);
    for (int holes = 0; holes < 2; holes++) {
        MPI_Type_create_resized(record, 0, RECORD * (size + holes), &view);
        MPI_Type_commit(&view);
        EQUAL(MPI_File_set_size(file, 0), MPI_SUCCESS);
        EQUAL(MPI_File_set_view(file, RECORD * rank, MPI_BYTE, view, "native", MPI_INFO_NULL), MPI_SUCCESS);
        failed(MPI_File_write_at_all(file, 0, data, BYTES, MPI_BYTE, IGNORE), MPI_ERR_NO_SPACE, "No space");
        EQUAL(MPI_File_iwrite_at_all(file, 0, data, BYTES, MPI_BYTE, &request), MPI_SUCCESS);
        failed(MPI_Wait(&request, IGNORE), MPI_ERR_NO_SPACE, "No space");
        failed(MPI_File_write_at(file, 0, data, BYTES, MPI_BYTE, IGNORE), MPI_ERR_NO_SPACE, "No space");
        failed(MPI_File_sync(file), MPI_ERR_NO_SPACE, "an earlier write");
        MPI_Type_free(&view);
    }
    EQUAL(MPI_File_set_size(file, 0), MPI_SUCCESS);
    EQUAL(MPI_File_write_at_all(file, 0, data, 4 * RECORD, MPI_BYTE, IGNORE), MPI_SUCCESS);
    EQUAL(MPI_File_close(&file), MPI_SUCCESS);
    MPI_Type_free(&record);
    MPI_Finalize();
    return 0;
}
