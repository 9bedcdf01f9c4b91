/* A profiling library: counts calls, to show that it sees the user's and none of Weft's own. */
#include <mpi.h>
#include <stdio.h>

static int sends, waits;

int MPI_Send(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm)
{
    sends++;
    return PMPI_Send(buf, count, type, dest, tag, comm);
}

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    waits++;
    return PMPI_Wait(request, status);
}

int MPI_Finalize(void)
{
    printf("%d sends, %d waits\n", sends, waits);
    return PMPI_Finalize();
}
