/* Rank 1 comes to the bad end that the argument names, while the others wait for it. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    const char *how = argv[1];
    int rank, word = 0;

    if (strcmp(how, "early") == 0)
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(how, "late") == 0) {
        MPI_Finalize();
        return MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) {
        printf("last words");
        if (strcmp(how, "kill") == 0)
            raise(SIGKILL);
        if (strcmp(how, "abort") == 0)
            MPI_Abort(MPI_COMM_WORLD, 23);
        MPI_Send(&word, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
    }
    return MPI_Recv(&word, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
