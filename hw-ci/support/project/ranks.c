/* Counts the ranks. */
#include <mpi.h>
#include <stdio.h>

int main(void)
{
    int rank, one = 1, ranks = 0;

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Reduce(&one, &ranks, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d ranks\n", ranks);
    return MPI_Finalize();
}
