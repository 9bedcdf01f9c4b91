// Two figures that need no peer: 16 MiB between buffers from MPI_Alloc_mem, beside two cores that
// each copy half, and the share of a core that a rank uses while it waits 10 s for a message.
// Usage: mpicc -O2 limits.c -o limits && mpiexec -n 2 ./limits
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BYTES = 16 << 20, STEPS = 32, ROUNDS = 15, WAIT_SECONDS = 10 };

static int rank;
static char *source, *target, *buffer;

static void by_memcpy(void) {
    memcpy(target, source, BYTES / 2);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void by_message(void) {
    if (rank == 0) MPI_Send(buffer, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    else MPI_Recv(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
}

static double gigabytes_a_second(void (*step)(void)) {
    step();
    double began = MPI_Wtime();
    for (int i = 0; i < STEPS; i++) step();
    return (double)STEPS * BYTES / (MPI_Wtime() - began) / 1e9;
}

static int ascending(const void *a, const void *b) {
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static double median(double *values) {
    qsort(values, ROUNDS, sizeof *values, ascending);
    return values[ROUNDS / 2];
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    source = memset(aligned_alloc(4096, BYTES / 2), 1, BYTES / 2);
    target = memset(aligned_alloc(4096, BYTES / 2), 2, BYTES / 2);
    MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &buffer);
    memset(buffer, 3 + rank, BYTES);

    double copied[ROUNDS], sent[ROUNDS], share[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        copied[round] = gigabytes_a_second(by_memcpy);
        sent[round] = gigabytes_a_second(by_message);
        share[round] = sent[round] / copied[round];
    }
    for (long i = 0; i < BYTES; i++)
        if (buffer[i] != 3) MPI_Abort(MPI_COMM_WORLD, 1);

    clock_t before = clock();
    if (rank == 0) {
        sleep(WAIT_SECONDS);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        double used = (double)(clock() - before) / CLOCKS_PER_SEC;
        printf("MPI_Alloc_mem %.1f GB/s, memcpy %.1f GB/s, share %.2f\n", median(sent), median(copied),
               median(share));
        printf("waiting uses %.2f%% of a core\n", 100 * used / WAIT_SECONDS);
    }
    MPI_Free_mem(buffer);
    return MPI_Finalize();
}
