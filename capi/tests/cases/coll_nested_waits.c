// ranks: 2
// Reduction functions that block nest as deeply as the stack allows. Then they get a warning and no
// silent hang.
#include "check.h"
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 20, SMALL_STACK = 512 << 10, LARGE_STACK = 16 << 20 };

static int rank, errors[2], standard_error;
static _Atomic int waiting, told;

static void add_when_told(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)count, (void)type;
    /* The other thread's sends may run it too. */
    if (!told) {
        waiting++;
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    }
    *(int *)inout += *(int *)in;
}

static void *reduce(void *unused)
{
    int one = 1, sums[COUNT];
    MPI_Request requests[COUNT];
    MPI_Op add;

    MPI_Op_create(add_when_told, 1, &add);
    if (rank == 1)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++)
        MPI_Ireduce(&one, &sums[i], 1, MPI_INT, add, 0, MPI_COMM_WORLD, &requests[i]);
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; rank == 0 && i < COUNT; i++)
        EQUAL(sums[i], 2);
    return unused;
}

static void until_all_wait(void)
{
    while (waiting < COUNT)
        usleep(1000);
}

static void until_warned(void)
{
    char warning[400] = "";

    CHECK(read(errors[0], warning, sizeof warning - 1) > 0, "no warning");
    dup2(standard_error, 2);
    CHECK(strstr(warning, "reduction functions"), "the warning was: %s", warning);
}

static void run(size_t stack, void (*hold_back)(void))
{
    pthread_attr_t attributes;
    pthread_t reducer;

    waiting = told = 0;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack);
    pthread_create(&reducer, &attributes, reduce, NULL);
    if (rank == 0) {
        hold_back();
        told = 1;
        for (int i = 0; i < waiting; i++)
            MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    }
    pthread_join(reducer, NULL);
}

int main(int argc, char **argv)
{
    int provided;

    /* By messages, and in one thread, so that all are under way at once. */
    setenv("WEFT_COLL_ALGORITHM", "reduce:tree", 1);
    unsetenv("WEFT_PROGRESS_THREAD");
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    run(LARGE_STACK, until_all_wait);
    standard_error = dup(2);
    CHECK(rank == 1 || (pipe(errors) == 0 && dup2(errors[1], 2) == 2), "no pipe");
    run(SMALL_STACK, until_warned);
    return MPI_Finalize();
}
