/* Usage: job [abort | wait | hang | run COMMAND]
 * Every rank talks to every other. Rank 0 then prints each one's host and program number. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_RANKS = 16, LENGTH = 80 };

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    int rank, size, known, *app;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &app, &known);
    if (size > MAX_RANKS) return 2;

    char host[65], own[LENGTH] = "", all[MAX_RANKS][LENGTH];
    gethostname(host, sizeof host);
    snprintf(own, LENGTH, "%s/%d", host, known ? *app : -1);
    for (int step = 0; step < size; step++) {
        int to = (rank + step) % size, from = (rank + size - step) % size;
        MPI_Sendrecv(own, LENGTH, MPI_CHAR, to, 0, all[from], LENGTH, MPI_CHAR, from, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        printf("ranks:");
        for (int peer = 0; peer < size; peer++) printf(" %s", all[peer]);
        printf(".\n");
        fflush(stdout);
    }

    if (!strcmp(mode, "run") && rank == 0 && system(argv[2])) return 3;
    if (!strcmp(mode, "abort") && rank == size - 1) MPI_Abort(MPI_COMM_WORLD, 23);
    if (!strcmp(mode, "hang") && rank == 3) MPI_Recv(own, 1, MPI_CHAR, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    /* Outside MPI, so that only the launcher can end it. */
    if (!strcmp(mode, "abort") || !strcmp(mode, "wait")) sleep(120);
    return MPI_Finalize();
}
