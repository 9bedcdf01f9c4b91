// ranks: 1 3
// Each misuse has its class and goes to the right handler. A collective call that fails on one rank
// fails on all, with the path and the cause.
#include "io.h"
#include <sys/stat.h>

static int heard;
static MPI_File heard_of;

static void note(MPI_File *file, int *code, ...)
{
    heard = *code;
    heard_of = *file;
}

static void says(int code, const char *words)
{
    char text[MPI_MAX_ERROR_STRING];
    int len;

    MPI_Error_string(code, text, &len);
    CHECK(strstr(text, words), "\"%.400s\" lacks \"%s\"", text, words);
}

static int try_open(const char *name, int amode)
{
    MPI_File file;
    int code = MPI_File_open(MPI_COMM_WORLD, name, amode, MPI_INFO_NULL, &file);

    CHECK(file == MPI_FILE_NULL, "%s was opened in mode %d", name, amode);
    return code;
}

static MPI_File lenient(int amode)
{
    MPI_File file = open_file(amode, MPI_INFO_NULL);

    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    return file;
}

static void opening(void)
{
    char prefixed[80];
    MPI_File file;

    FAILS(try_open(path, MPI_MODE_CREATE), MPI_ERR_AMODE);
    FAILS(try_open(path, MPI_MODE_RDONLY | MPI_MODE_RDWR), MPI_ERR_AMODE);
    FAILS(try_open(path, MPI_MODE_RDONLY | MPI_MODE_CREATE), MPI_ERR_AMODE);
    FAILS(try_open(path, MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL), MPI_ERR_AMODE);
    FAILS(try_open(path, MPI_MODE_RDWR | MPI_MODE_NOCHECK), MPI_ERR_AMODE);
    FAILS(try_open(path, MPI_MODE_RDWR), MPI_ERR_NO_SUCH_FILE);
    FAILS(try_open("no/such/folder", MPI_MODE_RDWR | MPI_MODE_CREATE), MPI_ERR_NO_SUCH_FILE);
    says(MPI_ERR_NO_SUCH_FILE, "no/such/folder: No such file");
    FAILS(try_open(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    FAILS(MPI_File_delete(path, MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        EQUAL(mkfifo(path, 0600), 0);
    FAILS(try_open(path, MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    if (rank == 0)
        EQUAL(MPI_File_delete(path, MPI_INFO_NULL), MPI_SUCCESS);

    snprintf(prefixed, sizeof prefixed, "ufs:%s", path);
    int exclusive = MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_EXCL;
    EQUAL(MPI_File_open(MPI_COMM_WORLD, prefixed, exclusive, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_File_close(&file);
    FAILS(try_open(path, exclusive), MPI_ERR_FILE_EXISTS);
    if (size > 1) {
        FAILS(try_open(path, rank ? MPI_MODE_RDWR : MPI_MODE_RDONLY), MPI_ERR_NOT_SAME);
        FAILS(try_open(rank == 2 ? "elsewhere" : path, MPI_MODE_RDWR), MPI_ERR_NO_SUCH_FILE);
        says(MPI_ERR_NO_SUCH_FILE, "elsewhere");
    }
}

/* The last rank alone has a filetype of three ints at `first` and one at `second`. */
static void view_gives(int mode, int first, int second, int class)
{
    MPI_File file = lenient(mode);
    MPI_Datatype view;

    MPI_Type_indexed(2, (int[]){3, 1}, (int[]){first, second}, MPI_INT, &view);
    MPI_Type_commit(&view);
    FAILS(MPI_File_set_view(file, 64, MPI_INT, rank == size - 1 ? view : MPI_INT, "native", MPI_INFO_NULL), class);
    MPI_Type_free(&view);
    MPI_File_close(&file);
}

static void disorder(void)
{
    view_gives(MPI_MODE_RDWR, 0, 3, MPI_SUCCESS);
    view_gives(MPI_MODE_RDWR, 0, 1, MPI_ERR_IO);
    view_gives(MPI_MODE_RDONLY, 0, 1, MPI_SUCCESS);
    view_gives(MPI_MODE_RDONLY, 1, 0, MPI_ERR_IO);
    view_gives(MPI_MODE_RDONLY, -1, 3, MPI_ERR_IO);
}

static void misuse(void)
{
    MPI_File file = lenient(MPI_MODE_RDONLY), null = MPI_FILE_NULL;
    MPI_Request request;
    MPI_Offset offset;
    int n = 0;

    FAILS(MPI_File_write(file, &n, 1, MPI_INT, IGNORE), MPI_ERR_READ_ONLY);
    FAILS(MPI_File_iwrite_all(file, &n, 1, MPI_INT, &request), MPI_ERR_READ_ONLY);
    FAILS(MPI_File_write_ordered(file, &n, 1, MPI_INT, IGNORE), MPI_ERR_READ_ONLY);
    FAILS(MPI_File_set_size(file, 1), MPI_ERR_READ_ONLY);
    FAILS(MPI_File_read(file, &n, -1, MPI_INT, IGNORE), MPI_ERR_COUNT);
    FAILS(MPI_File_read_at_all(file, rank == size - 1 ? -1 : 0, &n, 1, MPI_INT, IGNORE), MPI_ERR_ARG);
    FAILS(MPI_File_read_at(file, INT64_MAX - 1, &n, 1, MPI_INT, IGNORE), MPI_ERR_ARG);
    FAILS(MPI_File_read_all(file, &n, rank ? 1 : -1, MPI_INT, IGNORE), MPI_ERR_COUNT);
    FAILS(MPI_File_read_ordered(file, rank ? &n : NULL, 1, MPI_INT, IGNORE), MPI_ERR_BUFFER);
    FAILS(MPI_File_set_view(file, 0, MPI_INT, rank ? MPI_INT : MPI_DATATYPE_NULL, "native", MPI_INFO_NULL), MPI_ERR_TYPE);
    FAILS(MPI_File_seek_shared(file, 0, rank ? MPI_SEEK_SET : 0), MPI_ERR_ARG);
    MPI_File_seek(file, 0, MPI_SEEK_SET);
    FAILS(MPI_File_seek(file, -1, MPI_SEEK_CUR), MPI_ERR_ARG);
    FAILS(MPI_File_seek(file, 0, 0), MPI_ERR_ARG);
    FAILS(MPI_File_seek_shared(file, -1, MPI_SEEK_END), MPI_ERR_ARG);
    FAILS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "odd", MPI_INFO_NULL), MPI_ERR_UNSUPPORTED_DATAREP);
    FAILS(MPI_File_set_view(file, 0, MPI_INT, rank ? MPI_INT : MPI_SHORT, "native", MPI_INFO_NULL), MPI_ERR_TYPE);
    FAILS(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL), MPI_ERR_ARG);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    FAILS(MPI_File_read(file, &n, 3, MPI_BYTE, IGNORE), MPI_ERR_TYPE);
    FAILS(MPI_File_read_all_end(file, &n, IGNORE), MPI_ERR_IO);
    MPI_File_read_all_begin(file, &n, 1, MPI_INT);
    FAILS(MPI_File_read_all_begin(file, &n, 1, MPI_INT), MPI_ERR_IO);
    FAILS(MPI_File_read_ordered_end(file, &n, IGNORE), MPI_ERR_IO);
    EQUAL(MPI_File_read_all_end(file, &n, IGNORE), MPI_SUCCESS);
    if (size > 1)
        FAILS(MPI_File_set_atomicity(file, rank), MPI_ERR_NOT_SAME);
    MPI_File stale = file;
    MPI_File_close(&file);
    FAILS(MPI_File_get_size(stale, &offset), MPI_ERR_FILE);
    FAILS(MPI_File_close(&null), MPI_ERR_FILE);
    FAILS(MPI_Register_datarep("native", NULL, NULL, NULL, NULL), MPI_ERR_DUP_DATAREP);

    file = lenient(MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_DELETE_ON_CLOSE);
    FAILS(MPI_File_read_shared(file, &n, 1, MPI_INT, IGNORE), MPI_ERR_ACCESS);
    FAILS(MPI_File_write(file, &n, 1, MPI_INT, IGNORE), MPI_ERR_UNSUPPORTED_OPERATION);
    FAILS(MPI_File_seek_shared(file, 0, MPI_SEEK_SET), MPI_ERR_UNSUPPORTED_OPERATION);
    FAILS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL), MPI_ERR_ARG);
    MPI_File_close(&file);
    CHECK(access(path, F_OK) != 0, "%s outlived its closing", path);
}

static void handlers(void)
{
    MPI_Errhandler handler;
    MPI_Request request;
    MPI_File file;

    MPI_File_get_errhandler(MPI_FILE_NULL, &handler);
    CHECK(handler == MPI_ERRORS_RETURN, "the default handler is another");
    MPI_File_create_errhandler(note, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_Errhandler_free(&handler);
    try_open(path, MPI_MODE_RDONLY);
    CHECK(heard == MPI_ERR_NO_SUCH_FILE && heard_of == MPI_FILE_NULL, "heard %d", heard);

    EQUAL(MPI_File_open(MPI_COMM_WORLD, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file), 0);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_iwrite(file, "x", 1, MPI_CHAR, &request);
    FAILS(MPI_Wait(&request, IGNORE), MPI_ERR_NO_SPACE);
    CHECK(heard == MPI_ERR_NO_SPACE && heard_of == file, "heard %d", heard);
    FAILS(MPI_File_write_all(file, "x", rank == size - 1, MPI_CHAR, IGNORE), MPI_ERR_NO_SPACE);
    says(MPI_ERR_NO_SPACE, "/dev/full: No space");
    EQUAL(MPI_File_call_errhandler(file, MPI_ERR_OTHER), MPI_SUCCESS);
    EQUAL(heard, MPI_ERR_OTHER);
    FAILS(MPI_File_close(&file), MPI_ERR_NO_SPACE);
    CHECK(file == MPI_FILE_NULL, "the file is still open");
}

int main(int argc, char **argv)
{
    start(&argc, &argv);
    opening();
    disorder();
    misuse();
    handlers();
    MPI_Finalize();
    return 0;
}
