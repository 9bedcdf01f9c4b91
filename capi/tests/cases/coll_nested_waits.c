// ranks: 2
// Reduction functions that block, more deeply than tasks can nest, get a warning and no silent hang.
#include "check.h"
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 12 };

static int errors[2];
static char warning[400];
static _Atomic int warned;

static void add_when_told(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)count, (void)type;
    /* The other thread's sends may run it too. */
    if (!warned)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    *(int *)inout += *(int *)in;
}

/* Only the warning ends the waits. */
static void *tell(void *unused)
{
    CHECK(read(errors[0], warning, sizeof warning - 1) > 0, "no warning");
    warned = 1;
    for (int i = 0; i < COUNT; i++)
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    return unused;
}

int main(int argc, char **argv)
{
    int provided, rank, one = 1, sums[COUNT], standard_error = dup(2);
    MPI_Request requests[COUNT];
    pthread_t teller;
    MPI_Op add;

    /* By messages, and in this thread, so that all are under way at once. */
    setenv("WEFT_COLL_ALGORITHM", "reduce:tree", 1);
    unsetenv("WEFT_PROGRESS_THREAD");
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Op_create(add_when_told, 1, &add);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        CHECK(pipe(errors) == 0 && dup2(errors[1], 2) == 2, "no pipe");
        pthread_create(&teller, NULL, tell, NULL);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < COUNT; i++)
        MPI_Ireduce(&one, &sums[i], 1, MPI_INT, add, 0, MPI_COMM_WORLD, &requests[i]);
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    if (rank == 0) {
        pthread_join(teller, NULL);
        dup2(standard_error, 2);
        CHECK(strstr(warning, "reduction functions"), "the warning was: %s", warning);
        for (int i = 0; i < COUNT; i++)
            EQUAL(sums[i], 2);
    }
    return MPI_Finalize();
}
