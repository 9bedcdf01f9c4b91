// ranks: 1 3
/* Partitioned communication in a ring, where the two sides divide and lay out the data differently. */
#include "check.h"
#include <pthread.h>

static int next, previous;
static MPI_Request send, receive;

static int arrived(int partition)
{
    int flag;

    EQUAL(MPI_Parrived(receive, partition, &flag), MPI_SUCCESS);
    return flag;
}

static void *ready(void *partition)
{
    EQUAL(MPI_Pready((int)(intptr_t)partition, send), MPI_SUCCESS);
    return NULL;
}

/* 6 partitions become 4. Each side has its ints `step` apart. */
static void transfer(int total, int send_step, int receive_step)
{
    int *out = calloc(total + 1, send_step * sizeof(int)), *in = calloc(total + 1, receive_step * sizeof(int));
    int round, i, count, some[] = {2, 0}, twice[] = {1, 5};
    MPI_Datatype send_type, receive_type;
    MPI_Status status;
    pthread_t threads[2];

    MPI_Type_create_resized(MPI_INT, 0, send_step * sizeof(int), &send_type);
    MPI_Type_create_resized(MPI_INT, 0, receive_step * sizeof(int), &receive_type);
    MPI_Type_commit(&send_type);
    MPI_Type_commit(&receive_type);
    MPI_Psend_init(out, 6, total / 6, send_type, next, 5, MPI_COMM_WORLD, MPI_INFO_NULL, &send);
    MPI_Precv_init(in, 4, total / 4, receive_type, previous, 5, MPI_COMM_WORLD, MPI_INFO_NULL, &receive);
    MPI_Type_free(&send_type);
    MPI_Type_free(&receive_type);
    for (round = 1; round <= 3; round++) {
        EQUAL(arrived(0), 1);
        FAILS(MPI_Pready(0, send), MPI_ERR_REQUEST);
        MPI_Start(&send);
        MPI_Start(&receive);
        for (i = 0; i < total; i++)
            out[i * send_step] = round + i;
        MPI_Pready_range(4, 5, send);
        while (!arrived(3))
            continue;
        for (i = total / 4 * 3; i < total; i++)
            EQUAL(in[i * receive_step], round + i);
        CHECK(!arrived(2), "a partition arrived before all of it was ready");
        MPI_Barrier(MPI_COMM_WORLD);
        FAILS(MPI_Pready_list(2, twice, send), MPI_ERR_ARG);
        FAILS(MPI_Pready(6, send), MPI_ERR_ARG);
        FAILS(MPI_Pready(0, receive), MPI_ERR_REQUEST);
        FAILS(MPI_Parrived(send, 0, &i), MPI_ERR_REQUEST);
        FAILS(MPI_Parrived(receive, 4, &i), MPI_ERR_ARG);
        FAILS(MPI_Request_free(&send), MPI_ERR_REQUEST);
        MPI_Pready_list(2, some, send);
        pthread_create(&threads[0], NULL, ready, (void *)1);
        pthread_create(&threads[1], NULL, ready, (void *)3);
        EQUAL(MPI_Wait(&receive, &status), MPI_SUCCESS);
        EQUAL(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
        pthread_join(threads[0], NULL);
        pthread_join(threads[1], NULL);
        MPI_Get_count(&status, MPI_INT, &count);
        EQUAL(count, total);
        EQUAL(status.MPI_SOURCE, previous);
        EQUAL(status.MPI_TAG, 5);
        for (i = 0; i < total * receive_step; i++)
            EQUAL(in[i], i % receive_step ? 0 : round + i / receive_step);
    }
    MPI_Request_free(&send);
    MPI_Request_free(&receive);
    free(out);
    free(in);
}

/* Pairs match in the order in which they were made, also if one is never used, and apart from messages. */
static void order(void)
{
    int out[4] = {10, 11, 12, 13}, in[3] = {0, 0, 0}, i, flag;
    MPI_Request sends[3], receives[3];

    for (i = 0; i < 3; i++)
        MPI_Precv_init(&in[i], 1, 1, MPI_INT, previous, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &receives[i]);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    EQUAL(flag, 0);
    for (i = 0; i < 3; i++)
        MPI_Psend_init(&out[i], 1, i, MPI_INT, next, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &sends[i]);
    MPI_Request_free(&sends[0]);
    MPI_Request_free(&receives[0]);
    MPI_Startall(2, sends + 1);
    for (i = 2; i > 0; i--) {
        MPI_Pready(0, sends[i]);
        MPI_Start(&receives[i]);
        FAILS(MPI_Wait(&receives[i], MPI_STATUS_IGNORE), i == 2 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
        EQUAL(in[i], out[i]);
        MPI_Request_free(&sends[i]);
        MPI_Request_free(&receives[i]);
    }
}

int main(void)
{
    int rank, size, value;
    MPI_Status status;

    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &value);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    transfer(0, 1, 1);
    transfer(12, 2, 3);
    transfer(60000, 1, 1);
    transfer(60000, 1, 2);
    order();

    MPI_Psend_init(&value, 1, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &send);
    MPI_Precv_init(&value, 1, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &receive);
    MPI_Start(&send);
    MPI_Start(&receive);
    EQUAL(MPI_Pready(0, send), MPI_SUCCESS);
    EQUAL(arrived(0), 1);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    MPI_Wait(&receive, &status);
    EQUAL(status.MPI_SOURCE, MPI_PROC_NULL);
    MPI_Request_free(&send);
    MPI_Request_free(&receive);
    EQUAL(arrived(0), 1);
    FAILS(MPI_Precv_init(&value, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &receive), MPI_ERR_RANK);
    FAILS(MPI_Precv_init(&value, 1, 1, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_INFO_NULL, &receive), MPI_ERR_TAG);
    return MPI_Finalize();
}
