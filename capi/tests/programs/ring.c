/* Passes a number round the ranks, and rank 0 prints it. Valid as C89 and as C++. */
#include <mpi.h>
#include <stdio.h>

static MPI_Comm world = MPI_COMM_WORLD;

int main(int argc, char **argv)
{
    int rank, size, token = 0;
    MPI_Request request;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
    MPI_Irecv(&token, 1, MPI_INT, (rank + size - 1) % size, 0, world, &request);
    MPI_Send(&rank, 1, MPI_INT, (rank + 1) % size, 0, world);
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    if (rank == 0)
        printf("heard %d\n", token);
    return MPI_Finalize();
}
