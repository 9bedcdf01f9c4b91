// ranks: 3
// Threads run nonblocking and persistent collectives at once, each moving those of the others.
// An active one cannot be cancelled or freed.
#include "check.h"
#include <pthread.h>

enum { THREADS = 3, ROUNDS = 60, LONGEST = 20000 };

static int rank, size;

static void *work(void *own)
{
    MPI_Comm comm = *(MPI_Comm *)own;
    int *words = malloc(LONGEST * sizeof *words), addend, sum, done;
    MPI_Request requests[3];

    MPI_Allreduce_init(&addend, &sum, 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &requests[0]);
    for (int round = 0; round < ROUNDS; round++) {
        int count = round % 10 ? 1 + round : LONGEST, root = round % size;

        addend = rank + round;
        for (int i = 0; i < count; i++)
            words[i] = rank == root ? round + i : -1;
        MPI_Start(&requests[0]);
        MPI_Ibcast(words, count, MPI_INT, root, comm, &requests[1]);
        MPI_Ibarrier(comm, &requests[2]);
        if (round == 1)
            for (int i = 0; i < 3; i++) {
                FAILS(MPI_Cancel(&requests[i]), MPI_ERR_REQUEST);
                FAILS(MPI_Request_free(&requests[i]), MPI_ERR_REQUEST);
            }
        if (round % 3 == 0)
            MPI_Barrier(comm);
        if (round % 2)
            MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        else
            do
                MPI_Testall(3, requests, &done, MPI_STATUSES_IGNORE);
            while (!done);
        EQUAL(sum, size * round + size * (size - 1) / 2);
        for (int i = 0; i < count; i++)
            EQUAL(words[i], round + i);
    }
    EQUAL(MPI_Request_free(&requests[0]), MPI_SUCCESS);
    free(words);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];
    MPI_Comm comms[THREADS];
    int provided;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        MPI_Comm_set_errhandler(comms[i], MPI_ERRORS_RETURN);
        pthread_create(&threads[i], NULL, work, &comms[i]);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Finalize();
    return 0;
}
