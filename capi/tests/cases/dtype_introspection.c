// ranks: 1
// Every constructor's arguments come back from MPI_Type_get_contents, in the ordinary and the
// large-count layout. Predefined types have C's sizes. Names, addresses and partial counts work.
#include "check.h"
#include <stddef.h>
#include <string.h>

#define INTS(...) (int[]){__VA_ARGS__}
#define AINTS(...) (MPI_Aint[]){__VA_ARGS__}
#define COUNTS(...) (MPI_Count[]){__VA_ARGS__}

static MPI_Datatype type;

/* Checks and frees `type`. `want` lists its integers, addresses, large counts and types' sizes. */
static void expect(int combiner, const char *want)
{
    MPI_Count ni, na, nc, nd, counts[16];
    MPI_Aint addresses[16];
    MPI_Datatype types[16];
    int integers[16], got, size;
    char text[256], *end = text;

    MPI_Type_get_envelope_c(type, &ni, &na, &nc, &nd, &got);
    EQUAL(got, combiner);
    if (nc == 0)
        MPI_Type_get_contents(type, 16, 16, 16, integers, addresses, types);
    else
        MPI_Type_get_contents_c(type, ni, na, nc, nd, integers, addresses, counts, types);
    for (int i = 0; i < ni; i++)
        end += sprintf(end, "i%d ", integers[i]);
    for (int i = 0; i < na; i++)
        end += sprintf(end, "a%ld ", (long)addresses[i]);
    for (int i = 0; i < nc; i++)
        end += sprintf(end, "c%ld ", (long)counts[i]);
    for (int i = 0; i < nd; i++) {
        MPI_Type_size(types[i], &size);
        end += sprintf(end, "t%d ", size);
    }
    end[-1] = 0;
    CHECK(strcmp(text, want) == 0, "contents are \"%s\", not \"%s\"", text, want);
    MPI_Type_free(&type);
    EQUAL(type, MPI_DATATYPE_NULL);
}

#define BOTH(combiner, constructor, want, want_large)   \
    constructor(ARGUMENTS(INTS, AINTS), &type);         \
    expect(MPI_COMBINER_##combiner, want);              \
    constructor##_c(ARGUMENTS(COUNTS, COUNTS), &type);  \
    expect(MPI_COMBINER_##combiner, want_large)

static void contents(void)
{
    MPI_Type_dup(MPI_INT, &type);
    expect(MPI_COMBINER_DUP, "t4");
#define ARGUMENTS(I, A) 3, MPI_INT
    BOTH(CONTIGUOUS, MPI_Type_contiguous, "i3 t4", "c3 t4");
#undef ARGUMENTS
#define ARGUMENTS(I, A) 3, 2, -8, MPI_INT
    BOTH(VECTOR, MPI_Type_vector, "i3 i2 i-8 t4", "c3 c2 c-8 t4");
    BOTH(HVECTOR, MPI_Type_create_hvector, "i3 i2 a-8 t4", "c3 c2 c-8 t4");
#undef ARGUMENTS
#define ARGUMENTS(I, A) 2, I(1, 3), I(8, 0), MPI_INT
    BOTH(INDEXED, MPI_Type_indexed, "i2 i1 i3 i8 i0 t4", "c2 c1 c3 c8 c0 t4");
#undef ARGUMENTS
#define ARGUMENTS(I, A) 2, I(1, 3), A(16, 0), MPI_INT
    BOTH(HINDEXED, MPI_Type_create_hindexed, "i2 i1 i3 a16 a0 t4", "c2 c1 c3 c16 c0 t4");
#undef ARGUMENTS
#define ARGUMENTS(I, A) 2, 3, I(8, 0), MPI_INT
    BOTH(INDEXED_BLOCK, MPI_Type_create_indexed_block, "i2 i3 i8 i0 t4", "c2 c3 c8 c0 t4");
#undef ARGUMENTS
#define ARGUMENTS(I, A) 2, 3, A(16, 0), MPI_INT
    BOTH(HINDEXED_BLOCK, MPI_Type_create_hindexed_block, "i2 i3 a16 a0 t4", "c2 c3 c16 c0 t4");
#undef ARGUMENTS
#define ARGUMENTS(I, A) 2, I(1, 3), A(0, 8), (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE}
    BOTH(STRUCT, MPI_Type_create_struct, "i2 i1 i3 a0 a8 t1 t8", "c2 c1 c3 c0 c8 t1 t8");
#undef ARGUMENTS
#define ARGUMENTS(I, A) 2, I(8, 9), I(2, 3), I(4, 5), MPI_ORDER_C, MPI_INT
    BOTH(SUBARRAY, MPI_Type_create_subarray, "i2 i8 i9 i2 i3 i4 i5 i12 t4", "i2 i12 c8 c9 c2 c3 c4 c5 t4");
#undef ARGUMENTS
#define ARGUMENTS(I, A) 4, 3, 1, I(64), INTS(MPI_DISTRIBUTE_CYCLIC), INTS(2), INTS(4), MPI_ORDER_FORTRAN, MPI_INT
    BOTH(DARRAY, MPI_Type_create_darray, "i4 i3 i1 i64 i18 i2 i4 i15 t4", "i4 i3 i1 i18 i2 i4 i15 c64 t4");
#undef ARGUMENTS
#define ARGUMENTS(I, A) MPI_INT, -4, 12
    BOTH(RESIZED, MPI_Type_create_resized, "a-4 a12 t4", "c-4 c12 t4");
}

/* A part outlives its handle, and comes back as a type that must be freed. */
static void freed_part(void)
{
    MPI_Datatype part;
    int count;

    MPI_Type_vector(3, 2, 5, MPI_SHORT, &part);
    MPI_Type_contiguous(7, part, &type);
    MPI_Type_free(&part);
    MPI_Type_get_contents(type, 1, 0, 1, &count, NULL, &part);
    MPI_Type_free(&type);
    type = part;
    expect(MPI_COMBINER_VECTOR, "i3 i2 i5 t2");
}

static void predefined(MPI_Datatype named, const char *name, size_t extent)
{
    char text[MPI_MAX_OBJECT_NAME];
    MPI_Aint lb, got;
    int length;

    MPI_Type_get_name(named, text, &length);
    CHECK(strcmp(text, name) == 0, "%s is called %s", name, text);
    MPI_Type_get_extent(named, &lb, &got);
    CHECK(lb == 0 && got == (MPI_Aint)extent, "%s has extent %ld", name, (long)got);
}

#define IS(named, ...) predefined(named, #named, sizeof(__VA_ARGS__))

static void sizes(void)
{
    IS(MPI_CHAR, char), IS(MPI_WCHAR, wchar_t), IS(MPI_C_BOOL, _Bool), IS(MPI_LONG, long);
    IS(MPI_UNSIGNED_SHORT, short), IS(MPI_LONG_LONG_INT, long long), IS(MPI_AINT, MPI_Aint);
    IS(MPI_LONG_DOUBLE, long double), IS(MPI_C_LONG_DOUBLE_COMPLEX, long double _Complex);
    IS(MPI_SHORT_INT, struct { short value; int index; });
    IS(MPI_DOUBLE_INT, struct { double value; int index; });
    IS(MPI_LONG_DOUBLE_INT, struct { long double value; int index; });
    IS(MPI_INTEGER, int), IS(MPI_DOUBLE_COMPLEX, double[2]), IS(MPI_2REAL, float[2]);
    IS(MPI_REAL2, char[2]), IS(MPI_LOGICAL16, char[16]), IS(MPI_COMPLEX32, char[32]);
}

static void absolute_addresses(void)
{
    static double real = 2.5;
    int whole = 7, count, length;
    char packed[12], name[MPI_MAX_OBJECT_NAME];
    MPI_Aint at[2];
    MPI_Status status;

    MPI_Get_address(&whole, &at[0]);
    MPI_Get_address(&real, &at[1]);
    EQUAL(MPI_Aint_add(at[0], MPI_Aint_diff(at[1], at[0])), &real);
    MPI_Type_create_struct(2, INTS(1, 1), at, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);
    MPI_Type_set_name(type, "scattered");
    MPI_Type_get_name(type, name, &length);
    CHECK(strcmp(name, "scattered") == 0 && length == 9, "the name is %s", name);
    MPI_Sendrecv(MPI_BOTTOM, 1, type, 0, 0, packed, 12, MPI_PACKED, 0, 0, MPI_COMM_SELF, &status);
    whole = 0, real = 0, length = 0;
    MPI_Unpack(packed, 12, &length, MPI_BOTTOM, 1, type, MPI_COMM_SELF);
    CHECK(whole == 7 && real == 2.5 && length == 12, "unpacked %d and %g", whole, real);

    MPI_Status_set_elements(&status, type, 3);
    MPI_Get_count(&status, MPI_BYTE, &count);
    EQUAL(count, 16);
    MPI_Get_count(&status, type, &count);
    EQUAL(count, MPI_UNDEFINED);
    MPI_Get_elements(&status, type, &count);
    EQUAL(count, 3);
    MPI_Type_free(&type);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    contents();
    freed_part();
    sizes();
    absolute_addresses();
    MPI_Finalize();
    return 0;
}
