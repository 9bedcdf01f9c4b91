// ranks: 1
/* A program written for MPI-1 compiles, with the functions that MPI 3.0 removed. */
#include "check.h"

static int calls;

static void count(MPI_Comm *comm, int *code, ...)
{
    (void)comm, (void)code;
    calls++;
}

static void has_bounds(MPI_Datatype datatype, MPI_Aint lower, MPI_Aint upper)
{
    MPI_Aint got;

    MPI_Type_lb(datatype, &got);
    EQUAL(got, lower);
    MPI_Type_ub(datatype, &got);
    EQUAL(got, upper);
    MPI_Type_extent(datatype, &got);
    EQUAL(got, upper - lower);
    MPI_Type_free(&datatype);
}

int main(void)
{
    int numbers[4] = {0}, lengths[] = {1, 2};
    MPI_Aint first, last, places[] = {8, 20};
    MPI_Datatype made, types[] = {MPI_INT, MPI_FLOAT};
    MPI_Handler_function *function = count;
    MPI_Errhandler handler, current;

    MPI_Init(NULL, NULL);
    MPI_Address(numbers, &first);
    MPI_Address(numbers + 3, &last);
    EQUAL(last - first, 12);
    MPI_Type_hvector(2, 1, 12, MPI_INT, &made);
    has_bounds(made, 0, 16);
    MPI_Type_hindexed(2, lengths, places, MPI_INT, &made);
    has_bounds(made, 8, 28);
    MPI_Type_struct(2, lengths, places, types, &made);
    has_bounds(made, 8, 28);

    MPI_Errhandler_create(function, &handler);
    MPI_Errhandler_set(MPI_COMM_WORLD, handler);
    MPI_Errhandler_get(MPI_COMM_WORLD, &current);
    EQUAL(current, handler);
    FAILS(MPI_Type_extent(MPI_INT, NULL), MPI_ERR_ARG);
    EQUAL(calls, 1);
    return MPI_Finalize();
}
