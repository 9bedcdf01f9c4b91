// ranks: 1 2
// external32 is big-endian, of fixed sizes and without padding, when packed and in files.
#include "io.h"
#include <complex.h>
#include <float.h>
#include <stddef.h>
#include <wchar.h>

/* `count` items pack to `bytes`, and unpack to what packs to them again. */
static void packs(const void *items, int count, MPI_Datatype type, const char *bytes, int len, void *back)
{
    char packed[64];
    MPI_Aint position = 0, needed;

    MPI_Pack_external_size("external32", count, type, &needed);
    EQUAL(needed, len);
    MPI_Pack_external("external32", items, count, type, packed, len, &position);
    CHECK(position == len && !memcmp(packed, bytes, len), "the %d packed bytes differ", len);
    position = 0;
    MPI_Unpack_external("external32", bytes, len, &position, back, count, type);
    EQUAL(position, len);
}

#define PACKS(T, type, value, bytes)                                                               \
    do {                                                                                           \
        T item = value, back = 0;                                                                  \
        packs(&item, 1, type, bytes, sizeof bytes - 1, &back);                                     \
        CHECK(back == item, "%s came back as another value", #value);                              \
    } while (0)

static void numbers(void)
{
    struct { short value; int index; } pairs[2] = {{1, 2}, {3, 4}}, back[2];
    long double rounded;
    MPI_Aint position = 0;

    PACKS(short, MPI_SHORT, 0x102, "\1\2");
    PACKS(long, MPI_LONG, -2, "\xff\xff\xff\xfe");
    PACKS(unsigned long, MPI_UNSIGNED_LONG, 0xfffffffe, "\xff\xff\xff\xfe");
    PACKS(wchar_t, MPI_WCHAR, 0xfffe, "\xff\xfe");
    PACKS(MPI_Aint, MPI_AINT, 5, "\0\0\0\0\0\0\0\5");
    PACKS(double, MPI_DOUBLE, 1.5, "\x3f\xf8\0\0\0\0\0\0");
    PACKS(float complex, MPI_C_FLOAT_COMPLEX, 1 - 2 * I, "\x3f\x80\0\0\xc0\0\0\0");
    PACKS(long double, MPI_LONG_DOUBLE, -3, "\xc0\0\x80\0\0\0\0\0\0\0\0\0\0\0\0\0");
    PACKS(long double, MPI_LONG_DOUBLE, LDBL_MIN / 2, "\0\0\x80\0\0\0\0\0\0\0\0\0\0\0\0\0");
    packs(pairs, 2, MPI_SHORT_INT, "\0\1\0\0\0\2\0\3\0\0\0\4", 12, back);
    CHECK(back[1].value == 3 && back[1].index == 4, "the pair differs");
    MPI_Unpack_external("external32", "\x3f\xfd\x55\x55\x55\x55\x55\x55\x55\x55\x55\x55\x55\x55\x55\x55",
                        16, &position, &rounded, 1, MPI_LONG_DOUBLE);
    CHECK(rounded == 1.0L / 3, "a third is rounded wrongly");
}

/* Rank 0's records take more than one pass, whose end falls within a number. */
static void records(void)
{
    enum { LONGS = 200, OUTSIDE = 1 + 4 * LONGS, MOST = 5300 };
    static struct record { char tag; long values[LONGS]; } out[MOST], in[MOST + 1];
    static unsigned char bytes[4 * OUTSIDE];
    MPI_Datatype record, etype, spaced, types[2] = {MPI_CHAR, MPI_LONG};
    int count = rank ? 2 : MOST, lengths[2] = {1, LONGS};
    MPI_File file = scratch_file(MPI_INFO_NULL);
    MPI_Status status;
    MPI_Aint extent;

    MPI_Type_create_struct(2, lengths, (MPI_Aint[]){0, offsetof(struct record, values)}, types, &record);
    MPI_Type_create_struct(2, lengths, (MPI_Aint[]){0, 1}, types, &etype);
    MPI_Type_create_subarray(1, &size, (int[]){1}, &rank, MPI_ORDER_C, etype, &spaced);
    MPI_Type_commit(&record);
    MPI_Type_commit(&etype);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, 0, etype, spaced, "external32", MPI_INFO_NULL);
    MPI_File_get_type_extent(file, spaced, &extent);
    EQUAL(extent, OUTSIDE * size);
    for (int i = 0; i < count; i++) {
        out[i].tag = (char)('a' + rank);
        for (int j = 0; j < LONGS; j++)
            out[i].values[j] = j - i;
    }
    MPI_File_write_all(file, out, count, record, &status);
    EQUAL(count_of(&status, record), count);
    slurp(bytes, sizeof bytes);
    CHECK(bytes[rank * OUTSIDE] == 'a' + rank, "the tag is misplaced");
    CHECK(!memcmp(&bytes[(size + rank) * OUTSIDE + 1], "\xff\xff\xff\xff\0\0\0\0\0\0\0\1", 12), "numbers");
    MPI_File_read_at_all(file, 0, in, count + (rank == 0), record, &status);
    EQUAL(count_of(&status, record), count);
    CHECK(!memcmp(in, out, sizeof out), "the records differ");
    MPI_File_close(&file);
    MPI_Type_free(&record);
    MPI_Type_free(&etype);
    MPI_Type_free(&spaced);
}

int main(int argc, char **argv)
{
    start(&argc, &argv);
    numbers();
    records();
    MPI_Finalize();
    return 0;
}
