// ranks: 2
// memory: 5G
// A reduction of more than 2^32 values, and a displacement past that, need little working space.
#include "check.h"

int main(int argc, char **argv)
{
    const MPI_Count count = ((MPI_Count)1 << 32) + 5;
    MPI_Request request;
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    /* Pages that are only read take no memory. */
    unsigned char *values = calloc(count, 1);
    CHECK(values, "no memory");
    values[0] = values[count - 1] = rank + 1;
    MPI_Ireduce_c(rank ? values : MPI_IN_PLACE, values, count, MPI_UNSIGNED_CHAR, MPI_SUM, 0,
                  MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EQUAL(values[0], rank ? 2 : 3);
    EQUAL(values[count - 1], rank ? 2 : 3);
    CHECK(peak_mib() < (rank ? 0 : 4096) + 100, "rank %d used %ld MiB", rank, peak_mib());

    MPI_Count counts[] = {1, 1};
    MPI_Aint displs[] = {count - 1, 0};
    values[displs[rank]] = 7 + rank;
    MPI_Allgatherv_c(MPI_IN_PLACE, 0, MPI_BYTE, values, counts, displs, MPI_BYTE, MPI_COMM_WORLD);
    EQUAL(values[count - 1], 7);
    EQUAL(values[0], 8);
    return MPI_Finalize();
}
