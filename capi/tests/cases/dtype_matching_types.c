// ranks: 2
// Fortran's kinds are predefined types that remember how they were asked for, and pair types are
// found from their parts.
#include "check.h"
#include <string.h>

static int size_of(MPI_Datatype type)
{
    int size;

    MPI_Type_size(type, &size);
    return size;
}

static void kinds_have_gfortrans_sizes(void)
{
    const int integers[][2] = {{2, 1}, {3, 2}, {4, 2}, {9, 4}, {10, 8}, {18, 8}, {38, 16}};
    const int reals[][3] = {{6, 37, 4}, {7, MPI_UNDEFINED, 8}, {MPI_UNDEFINED, 38, 8}, {15, 307, 8}, {33, 4931, 16}};
    MPI_Datatype type;

    for (int i = 0; i < 7; i++) {
        MPI_Type_create_f90_integer(integers[i][0], &type);
        EQUAL(size_of(type), integers[i][1]);
    }
    for (int i = 0; i < 5; i++) {
        MPI_Type_create_f90_real(reals[i][0], reals[i][1], &type);
        EQUAL(size_of(type), reals[i][2]);
        MPI_Type_create_f90_complex(reals[i][0], reals[i][1], &type);
        EQUAL(size_of(type), 2 * reals[i][2]);
    }
    FAILS(MPI_Type_create_f90_integer(39, &type), MPI_ERR_ARG);
    FAILS(MPI_Type_create_f90_real(34, 1, &type), MPI_ERR_ARG);
    FAILS(MPI_Type_create_f90_real(MPI_UNDEFINED, MPI_UNDEFINED, &type), MPI_ERR_ARG);
}

static void a_kind_is_predefined(void)
{
    MPI_Datatype kind, again, outer;
    int ni, na, nd, combiner, integers[2];
    double value = 1.25;

    MPI_Type_create_f90_real(12, MPI_UNDEFINED, &kind);
    MPI_Type_create_f90_real(12, MPI_UNDEFINED, &again);
    CHECK(kind == again, "the same kind has two handles");
    FAILS(MPI_Type_free(&again), MPI_ERR_TYPE);
    MPI_Type_get_envelope(kind, &ni, &na, &nd, &combiner);
    CHECK(ni == 2 && na == 0 && nd == 0 && combiner == MPI_COMBINER_F90_REAL, "wrong envelope");
    EQUAL(MPI_Type_get_contents(kind, 2, 0, 0, integers, NULL, NULL), MPI_SUCCESS);
    CHECK(integers[0] == 12 && integers[1] == MPI_UNDEFINED, "wrong contents");
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, kind, MPI_SUM, MPI_COMM_WORLD);
    CHECK(value == 2.5, "the sum is %g", value);

    MPI_Type_dup(kind, &outer);
    again = MPI_DATATYPE_NULL;
    MPI_Type_get_contents(outer, 0, 0, 1, NULL, NULL, &again);
    CHECK(kind == again, "a kind lost its handle inside another type");
    EQUAL(MPI_Type_free(&outer), MPI_SUCCESS);
}

int main(int argc, char **argv)
{
    MPI_Datatype pair;
    char name[MPI_MAX_OBJECT_NAME];
    int length;

    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    kinds_have_gfortrans_sizes();
    a_kind_is_predefined();
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &pair);
    CHECK(pair == MPI_DOUBLE_INT, "no pair of a double and an int");
    MPI_Type_get_value_index(MPI_INT, MPI_FLOAT, &pair);
    CHECK(pair == MPI_DATATYPE_NULL, "a pair with a float for its index");
    MPI_Type_get_name(MPI_LONG_LONG, name, &length);
    CHECK(strcmp(name, "MPI_LONG_LONG_INT") == 0, "the name is %s", name);
    MPI_Finalize();
    return 0;
}
