// ranks: 3
/* Ranks that sleep at a board are woken, in any thread, with collectives queued behind, and with
 * the communicator, the type and the operation already freed. */
#include "check.h"
#include <pthread.h>
#include <unistd.h>

enum { THREADS = 3, ROUNDS = 6, QUEUED = 20, LONG = 70000 };

static int rank, size, rounds = ROUNDS;

/* One rank comes late, so the others fall asleep, and no message follows to wake them. */
static void dawdle(int round)
{
    if (round % size == rank)
        usleep(2000);
}

static void add_pairs(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int bytes;

    MPI_Type_size(*type, &bytes);
    EQUAL(bytes, 2 * sizeof(int));
    for (int i = 0; i < 2 * *count; i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

static void blocking(MPI_Comm comm, int round, int *data)
{
    int root = round % size, sum = rank;

    dawdle(round);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    EQUAL(sum, size * (size - 1) / 2);
    /* Longer than a bank, so the root waits too. */
    data[0] = data[LONG - 1] = rank == root ? round : -1;
    dawdle(round / 2);
    MPI_Bcast(data, LONG, MPI_INT, root, comm);
    EQUAL(data[0], round);
    EQUAL(data[LONG - 1], round);
}

/* More than a board has slots, and waited for from the last to the first. */
static void queued(MPI_Comm parent, int round)
{
    MPI_Request requests[QUEUED];
    int pairs[QUEUED][2];
    MPI_Datatype pair;
    MPI_Comm comm;
    MPI_Op add;

    MPI_Comm_dup(parent, &comm);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(add_pairs, 1, &add);
    dawdle(round);
    for (int i = 0; i < QUEUED; i++) {
        pairs[i][0] = i, pairs[i][1] = rank;
        if (i < QUEUED - 2)
            MPI_Ibcast(pairs[i], 1, pair, 0, comm, &requests[i]);
        else
            MPI_Iallreduce(MPI_IN_PLACE, pairs[i], 1, pair, add, comm, &requests[i]);
    }
    MPI_Op_free(&add);
    MPI_Type_free(&pair);
    MPI_Comm_free(&comm);
    dawdle(round + 1);
    for (int i = QUEUED - 1; i >= 0; i--) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        EQUAL(pairs[i][0], i < QUEUED - 2 ? i : i * size);
        EQUAL(pairs[i][1], i < QUEUED - 2 ? 0 : size * (size - 1) / 2);
    }
}

static void *work(void *argument)
{
    MPI_Comm comm = *(MPI_Comm *)argument;
    int *data = calloc(LONG, sizeof(int)), own = 0, sum;
    MPI_Request again;

    MPI_Allreduce_init(&own, &sum, 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &again);
    for (int round = 0; round < rounds; round++) {
        own = round;
        MPI_Start(&again);
        blocking(comm, round, data);
        queued(comm, round);
        MPI_Wait(&again, MPI_STATUS_IGNORE);
        EQUAL(sum, round * size);
    }
    MPI_Request_free(&again);
    free(data);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];
    MPI_Comm comms[THREADS];
    int provided;

    if (argc > 1)
        rounds = atoi(argv[1]);
    setenv("WEFT_SPIN", "0", 0);
    setenv("WEFT_COLL_SHARED_AFTER", "0", 0);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    work(&comms[0]);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, &comms[i]);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&comms[i]);
    }
    MPI_Finalize();
    return 0;
}
