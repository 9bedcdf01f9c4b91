/* The routines of table/fortran/removed.api, in terms of those that replaced them. */
#include "binding.h"

/* Only the low half fits, which is enough for the difference of two addresses in one variable. */
int narrow_address(const void *location, int *address)
{
    MPI_Aint wide = 0;
    int code = MPI_Get_address(location, &wide);
    *address = (int)wide;
    return code;
}

int narrow_hvector(int count, int length, int stride, MPI_Datatype old, MPI_Datatype *new)
{
    return MPI_Type_create_hvector(count, length, stride, old, new);
}

static MPI_Aint *widen(int count, const int *narrow)
{
    MPI_Aint *wide = allocate(count > 0 ? count : 0, sizeof *wide);
    for (int i = 0; i < count; i++)
        wide[i] = narrow[i];
    return wide;
}

int narrow_hindexed(int count, const int *lengths, const int *places, MPI_Datatype old, MPI_Datatype *new)
{
    MPI_Aint *wide = widen(count, places);
    int code = MPI_Type_create_hindexed(count, lengths, wide, old, new);
    free(wide);
    return code;
}

int narrow_struct(int count, const int *lengths, const int *places, const MPI_Datatype *types, MPI_Datatype *new)
{
    MPI_Aint *wide = widen(count, places);
    int code = MPI_Type_create_struct(count, lengths, wide, types, new);
    free(wide);
    return code;
}

#define MEASURE(name, expression)                                       \
    int name(MPI_Datatype datatype, int *result)                        \
    {                                                                   \
        MPI_Aint lower = 0, extent = 0;                                 \
        int code = MPI_Type_get_extent(datatype, &lower, &extent);      \
        MPI_Aint wide = expression;                                     \
        *result = wide == (int)wide ? (int)wide : MPI_UNDEFINED;        \
        return code;                                                    \
    }

MEASURE(narrow_extent, extent)
MEASURE(narrow_lower_bound, lower)
MEASURE(narrow_upper_bound, lower + extent)

int create_handler(MPI_Comm_errhandler_function *function, MPI_Errhandler *handler)
{
    return MPI_Comm_create_errhandler(function, handler);
}

int get_handler(MPI_Comm comm, MPI_Errhandler *handler)
{
    return MPI_Comm_get_errhandler(comm, handler);
}

int set_handler(MPI_Comm comm, MPI_Errhandler handler)
{
    return MPI_Comm_set_errhandler(comm, handler);
}
