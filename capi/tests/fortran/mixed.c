/* The C half of mixed.f90. */
#include <assert.h>
#include <mpi.h>
#include <stddef.h>

static int barriers;

int MPI_Barrier(MPI_Comm comm)
{
    barriers++;
    return PMPI_Barrier(comm);
}

int barriers_in_c_(void)
{
    return barriers;
}

static int copy_pointer(MPI_Comm comm, int key, void *state, void *old, void *new, int *flag)
{
    assert(*(MPI_Aint *)old == -42);
    *(void **)new = old;
    *flag = 1;
    return MPI_SUCCESS;
}

void start_in_c_(MPI_Fint *handle, int *key)
{
    MPI_Comm comm;
    MPI_Init(NULL, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_keyval(copy_pointer, MPI_COMM_NULL_DELETE_FN, key, NULL);
    MPI_Comm_set_attr(comm, *key, (void *)17);
    *handle = MPI_Comm_c2f(comm);
}

void finish_in_c_(MPI_Fint *comm, int *key, MPI_Fint *handle, MPI_Fint *result, MPI_Fint *ignore)
{
    MPI_Request request = MPI_Request_f2c(*handle);
    MPI_Status status;
    MPI_Aint *value;
    int found;
    assert(ignore == MPI_F_STATUS_IGNORE);
    MPI_Comm_get_attr(MPI_Comm_f2c(*comm), *key, &value, &found);
    assert(found);
    MPI_Send(&(int){*value}, 1, MPI_INT, 0, 6, MPI_COMM_SELF);
    MPI_Wait(&request, &status);
    MPI_Status_c2f(&status, result);
    *handle = MPI_Request_c2f(request);
}
