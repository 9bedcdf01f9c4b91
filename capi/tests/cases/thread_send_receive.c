// ranks: 1 2
// Threads send and receive at once, while making and freeing datatypes, and lose nothing.
#include "check.h"
#include <pthread.h>

enum { PAIRS = 2, ROUNDS = 600, LONGEST = 70000 };

static int next, prev;

static int length(int round)
{
    return round % 50 == 49 ? LONGEST : 1 + round % 40;
}

static void *sender(void *tag)
{
    int *words = malloc(LONGEST * sizeof *words), is_main;
    MPI_Datatype type;

    MPI_Is_thread_main(&is_main);
    EQUAL(is_main, 0);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < length(round); i++)
            words[i] = round + i + *(int *)tag;
        MPI_Type_contiguous(length(round), MPI_INT, &type);
        MPI_Type_commit(&type);
        (round % 7 ? MPI_Send : MPI_Ssend)(words, 1, type, next, *(int *)tag, MPI_COMM_WORLD);
        MPI_Type_free(&type);
    }
    free(words);
    return NULL;
}

static void *receiver(void *tag)
{
    int *words = malloc(LONGEST * sizeof *words), count;
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;

    for (int round = 0; round < ROUNDS; round++) {
        if (round % 3 == 0) {
            MPI_Recv(words, LONGEST, MPI_INT, prev, *(int *)tag, MPI_COMM_WORLD, &status);
        } else if (round % 3 == 1) {
            MPI_Irecv(words, LONGEST, MPI_INT, MPI_ANY_SOURCE, *(int *)tag, MPI_COMM_WORLD, &request);
            MPI_Wait(&request, &status);
        } else {
            MPI_Mprobe(prev, *(int *)tag, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
            MPI_Mrecv(words, LONGEST, MPI_INT, &message, &status);
        }
        MPI_Get_count(&status, MPI_INT, &count);
        EQUAL(count, length(round));
        for (int i = 0; i < count; i++)
            EQUAL(words[i], round + i + *(int *)tag);
    }
    free(words);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[2 * PAIRS];
    int tags[PAIRS] = {11, 22}, provided, rank, size;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    EQUAL(provided, MPI_THREAD_MULTIPLE);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size, prev = (rank + size - 1) % size;
    for (int i = 0; i < 2 * PAIRS; i++)
        pthread_create(&threads[i], NULL, i % 2 ? sender : receiver, &tags[i / 2]);
    for (int i = 0; i < 2 * PAIRS; i++)
        pthread_join(threads[i], NULL);
    MPI_Finalize();
    return 0;
}
