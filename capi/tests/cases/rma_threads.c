// ranks: 1 3
// Threads share one window of each flavor: they count, put, get and flush at the same time.
#include "check.h"
#include <pthread.h>
#include <string.h>

enum { THREADS = 4, ROUNDS = 40, LONG = 6000, CELLS = 1 + THREADS * LONG };

static int rank, size;
static MPI_Win win;

static void *work(void *argument)
{
    const long thread = (long)argument, one = 1, start = 1 + thread * LONG;
    const int next = (rank + 1) % size;
    long *sent = malloc(LONG * sizeof(long)), *got = malloc(LONG * sizeof(long)), last = -1;

    for (int round = 0; round < ROUNDS; round++) {
        const int count = round % 2 ? LONG : 1 + round;
        MPI_Request request;
        long ticket;

        for (int i = 0; i < count; i++)
            sent[i] = (thread * ROUNDS + round) * LONG + i;
        MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, 0, MPI_SUM, win);
        MPI_Put(sent, count, MPI_LONG, next, start, count, MPI_LONG, win);
        if (thread % 2) {
            MPI_Win_flush_all(win);
        } else {
            MPI_Win_flush(0, win);
            MPI_Win_flush(next, win);
        }
        CHECK(ticket > last, "ticket %ld came after %ld", ticket, last);
        last = ticket;
        MPI_Rget(got, count, MPI_LONG, next, start, count, MPI_LONG, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(!memcmp(got, sent, count * sizeof(long)), "thread %ld, round %d", thread, round);
    }
    free(sent);
    free(got);
    return NULL;
}

static void share(long *cells)
{
    pthread_t threads[THREADS];

    cells[0] = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, win);
    for (long i = 0; i < THREADS; i++)
        EQUAL(pthread_create(&threads[i], NULL, work, (void *)i), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Win_unlock_all(win);
    MPI_Win_fence(0, win);
    EQUAL(cells[0], rank == 0 ? size * THREADS * ROUNDS : 0);
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    static long own[CELLS];
    long *allocated;
    int provided;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Win_create(own, sizeof own, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    share(own);
    MPI_Win_allocate(sizeof own, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &allocated, &win);
    share(allocated);
    MPI_Finalize();
    return 0;
}
