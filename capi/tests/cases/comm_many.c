// ranks: 2
// Duplicating and freeing takes constant memory, and many communicators can be alive at once.
// Two arguments replace the counts of both.
#include "check.h"

static long peak_kib(void)
{
    struct rusage usage;

    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* Every 16th is made without blocking. */
static void churn(int pairs)
{
    MPI_Comm comm;
    MPI_Request request;

    for (int i = 0; i < pairs; i++) {
        if (i % 16) {
            MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        } else {
            MPI_Comm_idup(MPI_COMM_WORLD, &comm, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        MPI_Comm_free(&comm);
    }
}

/* A communicator that is freed with a receive posted lasts until that is complete. */
static void free_early(int rank)
{
    enum { EARLY = 200 };
    MPI_Comm comms[EARLY];
    MPI_Request requests[EARLY];
    int got[EARLY];

    for (int i = 0; i < EARLY; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        if (rank == 0) {
            MPI_Irecv(&got[i], 1, MPI_INT, 1, 0, comms[i], &requests[i]);
            MPI_Comm_free(&comms[i]);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < EARLY; i++) {
        if (rank == 0) {
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
            EQUAL(got[i], i);
        } else {
            MPI_Send(&i, 1, MPI_INT, 0, 0, comms[i]);
            MPI_Comm_free(&comms[i]);
        }
    }
}

int main(int argc, char **argv)
{
    int pairs = argc > 2 ? atoi(argv[1]) : 10000, alive = argc > 2 ? atoi(argv[2]) : 3000, rank, got;
    MPI_Comm *comms = malloc(alive * sizeof *comms);

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    free_early(rank);
    /* This much fills the rings and the lists of freed handles. */
    churn(5000);
    long before = peak_kib();
    churn(pairs);
    long churned = peak_kib();
    CHECK(churned - before < 512, "%d pairs took %ld KiB", pairs, churned - before);

    for (int i = 0; i < alive; i++)
        MPI_Comm_dup(i ? comms[i / 2] : MPI_COMM_WORLD, &comms[i]);
    for (int i = 0; i < alive; i++) {
        MPI_Sendrecv(&i, 1, MPI_INT, 1 - rank, 0, &got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
                     comms[i], MPI_STATUS_IGNORE);
        EQUAL(got, i);
    }
    if (argc > 2)
        printf("%d pairs: +%ld KiB; %d alive: +%ld KiB\n", pairs, churned - before, alive,
               peak_kib() - churned);
    for (int i = 0; i < alive; i++)
        MPI_Comm_free(&comms[i]);
    MPI_Finalize();
    return 0;
}
