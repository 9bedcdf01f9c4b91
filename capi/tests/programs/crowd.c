/* A ring exchange. Rank 0 prints the most private memory that any rank then has, in KiB. */
#include <mpi.h>
#include <stdio.h>

static long private_memory(void)
{
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    char line[256];
    long total = 0, amount;
    while (file && fgets(line, sizeof line, file))
        if (sscanf(line, "Private_%*s %ld", &amount) == 1)
            total += amount;
    return total;
}

int main(int argc, char **argv)
{
    int rank, size, heard;
    long own, most;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int round = 0; round < 10; round++) {
        int said = rank + round, before = (rank + size - 1) % size;
        MPI_Sendrecv(&said, 1, MPI_INT, (rank + 1) % size, 0, &heard, 1, MPI_INT, before, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (heard != before + round)
            MPI_Abort(MPI_COMM_WORLD, 9);
    }
    own = private_memory();
    MPI_Allreduce(&own, &most, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%ld\n", most);
    return MPI_Finalize();
}
