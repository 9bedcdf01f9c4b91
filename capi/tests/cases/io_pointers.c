// ranks: 1 3
// Views, pointers, sizes and hints; sequential files; atomic mode; views far larger than memory.
#include "io.h"

#define GIVES(query, want)                                                                         \
    do {                                                                                           \
        MPI_Offset answer;                                                                         \
        query(file, &answer);                                                                      \
        EQUAL(answer, want);                                                                       \
    } while (0)

static int extent_of(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    (void)state;
    return MPI_Type_get_extent(type, &(MPI_Aint){0}, extent);
}

static void views_and_sizes(void)
{
    MPI_File file = scratch_file(MPI_INFO_NULL);
    MPI_Datatype pair, etype, filetype;
    char text[MPI_MAX_INFO_VAL];
    MPI_Offset offset;
    MPI_Aint lower, extent;
    MPI_Info info;
    int flag;

    MPI_File_get_view(file, &offset, &etype, &filetype, text);
    CHECK(offset == 0 && etype == MPI_BYTE && filetype == MPI_BYTE && !strcmp(text, "native"), "view");
    MPI_File_get_amode(file, &flag);
    EQUAL(flag, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);

    /* Ints at 10, 22, 26, 38, 42 and so on. */
    MPI_Type_vector(2, 1, 3, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "65536");
    MPI_File_set_view(file, 10, MPI_INT, pair, "internal", info);
    MPI_Info_free(&info);
    MPI_Type_free(&pair);
    MPI_File_get_view(file, &offset, &etype, &filetype, text);
    MPI_Type_get_extent(filetype, &lower, &extent);
    CHECK(offset == 10 && etype == MPI_INT && extent == 16 && !strcmp(text, "internal"), "view");
    MPI_Type_free(&filetype);
    MPI_File_get_byte_offset(file, 3, &offset);
    EQUAL(offset, 38);
    MPI_File_get_info(file, &info);
    MPI_Info_get(info, "cb_buffer_size", sizeof text - 1, text, &flag);
    CHECK(flag && !strcmp(text, "65536"), "the hint is not in force");
    MPI_Info_free(&info);

    static const int ends[][2] = {{0, 0}, {10, 0}, {11, 1}, {22, 1}, {30, 3}, {39, 4}};
    for (int i = 0; i < 6; i++) {
        MPI_File_set_size(file, ends[i][0]);
        MPI_File_seek(file, 0, MPI_SEEK_END);
        MPI_File_seek(file, 2, MPI_SEEK_CUR);
        GIVES(MPI_File_get_position, ends[i][1] + 2);
        MPI_File_seek_shared(file, 1, MPI_SEEK_END);
        GIVES(MPI_File_get_position_shared, ends[i][1] + 1);
    }
    MPI_File_preallocate(file, 20);
    GIVES(MPI_File_get_size, 39);
    MPI_File_preallocate(file, 5000);
    GIVES(MPI_File_get_size, 5000);
    EQUAL(MPI_Register_datarep("plain", NULL, NULL, extent_of, NULL), MPI_SUCCESS);
    FAILS(MPI_Register_datarep("plain", NULL, NULL, extent_of, NULL), MPI_ERR_DUP_DATAREP);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "plain", MPI_INFO_NULL);
    MPI_File_get_view(file, &offset, &etype, &filetype, text);
    CHECK(!strcmp(text, "plain"), "the representation is %.99s", text);
    GIVES(MPI_File_get_position, 0);
    GIVES(MPI_File_get_position_shared, 0);
    MPI_File_close(&file);
}

static void sequential(void)
{
    MPI_File file = open_file(MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL, MPI_INFO_NULL);
    int numbers[3] = {0, 1, 2}, n;
    MPI_Request requests[3];
    MPI_Status status;
    char letter;

    MPI_File_write_ordered(file, &"abc"[rank], 1, MPI_CHAR, IGNORE);
    MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_write_ordered_begin(file, &rank, 1, MPI_INT);
    MPI_File_write_ordered_end(file, &rank, IGNORE);
    /* They take the pointer in the order of the calls, and closing completes them. */
    for (int i = 0; i < 3 && rank == size - 1; i++) {
        MPI_File_iwrite_shared(file, &numbers[i], 1, MPI_INT, &requests[i]);
        MPI_Request_free(&requests[i]);
    }
    MPI_File_close(&file);

    file = open_file(MPI_MODE_RDONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL);
    MPI_File_read_ordered(file, &letter, 1, MPI_CHAR, IGNORE);
    EQUAL(letter, 'a' + rank);
    MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_read_ordered(file, &n, 1, MPI_INT, IGNORE);
    EQUAL(n, rank);
    for (int i = 0; i < 4 && rank == 0; i++) {
        MPI_File_read_shared(file, &n, 1, MPI_INT, &status);
        CHECK(i < 3 ? n == i : count_of(&status, MPI_INT) == 0, "number %d is %d", i, n);
    }
    MPI_File_close(&file);
}

/* All ranks write the same scattered bytes, in several steps, and none ever reads a mixture. */
static void atomic(void)
{
    enum { N = 5000 };
    static char mine[N], got[N];
    MPI_File file = scratch_file(MPI_INFO_NULL);
    MPI_Datatype spaced;
    MPI_Request request;

    MPI_Type_create_resized(MPI_CHAR, 0, 2, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, 0, MPI_CHAR, spaced, "native", MPI_INFO_NULL);
    MPI_File_set_atomicity(file, 1);
    for (int round = 0; round < 4; round++) {
        memset(mine, 1 + rank + size * round, N);
        if (round % 2)
            MPI_File_iwrite_at(file, 0, mine, N, MPI_CHAR, &request);
        else
            MPI_File_iwrite_at_all(file, 0, mine, N, MPI_CHAR, &request);
        MPI_Wait(&request, IGNORE);
        MPI_File_read_at(file, 0, got, N, MPI_CHAR, IGNORE);
        CHECK(got[0] && !memcmp(got, got + 1, N - 1), "round %d read a mixture", round);
    }
    MPI_File_close(&file);
    MPI_Type_free(&spaced);
}

/* A filetype of 2^40 runs, of which a few far apart are used; then several large requests at once. */
static void huge_view(void)
{
    enum { N = 1 << 19 };
    static double out[2][N], in[2][N];
    MPI_File file = scratch_file(MPI_INFO_NULL);
    MPI_Datatype row, all, block;
    MPI_Request requests[2];
    long before = peak_mib();
    int three[3] = {rank, 7, 8}, back[3];

    MPI_Type_create_hvector(1 << 20, 1, (MPI_Aint)1 << 31, MPI_INT, &row);
    MPI_Type_create_hvector(1 << 20, 1, 64, row, &all);
    MPI_Type_commit(&row);
    MPI_Type_commit(&all);
    MPI_File_set_view(file, 4 * rank, MPI_INT, row, "native", MPI_INFO_NULL);
    MPI_File_write_at_all(file, 1, three, 3, MPI_INT, IGNORE);
    MPI_File_set_view(file, 4 * rank, MPI_INT, all, "native", MPI_INFO_NULL);
    MPI_File_read_at_all(file, 1, back, 3, MPI_INT, IGNORE);
    CHECK(!memcmp(three, back, sizeof back), "the sparse data differs");
    CHECK(peak_mib() - before < 16, "the view took %ld MiB", peak_mib() - before);

    MPI_Type_vector(2 * N / 64, 64, 64 * size, MPI_DOUBLE, &block);
    MPI_Type_commit(&block);
    MPI_File_set_view(file, 512 * rank, MPI_DOUBLE, block, "native", MPI_INFO_NULL);
    for (int half = 0; half < 2; half++) {
        for (int i = 0; i < N; i++)
            out[half][i] = (half * N + i) * size + rank;
        MPI_File_iwrite_all(file, out[half], N, MPI_DOUBLE, &requests[half]);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_File_iread_at_all(file, 0, in[0], N, MPI_DOUBLE, &requests[0]);
    MPI_File_iread_at(file, N, in[1], N, MPI_DOUBLE, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(!memcmp(in, out, sizeof in), "the large data differs");
    MPI_File_close(&file);
    MPI_Type_free(&row);
    MPI_Type_free(&all);
    MPI_Type_free(&block);
}

int main(int argc, char **argv)
{
    setenv("WEFT_UNORDERED_VIEWS", "on", 1);
    start(&argc, &argv);
    views_and_sizes();
    sequential();
    atomic();
    huge_view();
    MPI_Finalize();
    return 0;
}
