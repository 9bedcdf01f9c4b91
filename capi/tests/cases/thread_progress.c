// ranks: 3
// With WEFT_PROGRESS_THREAD, a collective of several steps ends while the program makes no call.
#define _DEFAULT_SOURCE
#include "check.h"
#include <unistd.h>

enum { COUNT = 100000, PATIENCE_MS = 60000 };

static int words[COUNT], sums[COUNT];

int main(int argc, char **argv)
{
    MPI_Request request;
    int rank, size;

    setenv("WEFT_PROGRESS_THREAD", "1", 1);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < COUNT; i++)
        words[i] = i + 1;
    MPI_Iallreduce(words, sums, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    /* A real program may not look at the buffer yet. */
    for (int i = 0, waited = 0; i < COUNT; i++)
        while (((volatile int *)sums)[i] != size * (i + 1)) {
            CHECK(waited++ < PATIENCE_MS, "sum %d never came to rank %d", i, rank);
            usleep(1000);
        }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return 0;
}
