// ranks: 1 2 3
// Every send mode delivers, in its blocking, nonblocking, persistent and large-count forms, and
// so does every form of send-and-receive. Synchronous sends wait for the receive; buffered do not.
#include "check.h"

enum { LONGEST = 100003 };
#define WORLD MPI_COMM_WORLD

static int out[LONGEST], in[LONGEST], rank, next, prev;

static void fill(int *words, int count, int from, int tag)
{
    for (int i = 0; i < count; i++)
        words[i] = i * 64 + from * 16 + tag;
}

static void verify(const MPI_Status *status, int count, int tag)
{
    int got;

    MPI_Get_count(status, MPI_INT, &got);
    EQUAL(got, count);
    EQUAL(status->MPI_SOURCE, prev);
    EQUAL(status->MPI_TAG, tag);
    for (int i = 0; i < count; i++)
        EQUAL(in[i], i * 64 + prev * 16 + tag);
}

/* Posts the receive first, as ready sends require, then runs `send`, which may use `request`. */
#define ROUND(tag, send)                                                    \
    do {                                                                    \
        MPI_Request receive, request = MPI_REQUEST_NULL;                    \
        MPI_Status status;                                                  \
        fill(out, count, rank, tag);                                        \
        MPI_Irecv(in, LONGEST, MPI_INT, prev, MPI_ANY_TAG, WORLD, &receive);\
        MPI_Barrier(WORLD);                                                 \
        send;                                                               \
        MPI_Wait(&request, MPI_STATUS_IGNORE);                              \
        MPI_Wait(&receive, &status);                                        \
        verify(&status, count, tag);                                        \
        if (request != MPI_REQUEST_NULL)                                    \
            MPI_Request_free(&request);                                     \
    } while (0)

#define FORMS(blocking, nonblocking, persistent)                                                \
    ROUND(1, blocking(out, count, MPI_INT, next, 1, WORLD));                                    \
    ROUND(2, nonblocking(out, count, MPI_INT, next, 2, WORLD, &request));                       \
    ROUND(3, persistent(out, count, MPI_INT, next, 3, WORLD, &request); MPI_Start(&request))

#define MODE(blocking, nonblocking)                 \
    FORMS(blocking, nonblocking, blocking##_init);  \
    FORMS(blocking##_c, nonblocking##_c, blocking##_init_c)

static void modes(int count)
{
    MODE(MPI_Send, MPI_Isend);
    MODE(MPI_Ssend, MPI_Issend);
    MODE(MPI_Rsend, MPI_Irsend);
    MODE(MPI_Bsend, MPI_Ibsend);
}

static void exchanges(int count)
{
    MPI_Request request;
    MPI_Status status;

    fill(out, count, rank, 4);
    MPI_Sendrecv(out, count, MPI_INT, next, 4, in, LONGEST, MPI_INT, prev, 4, WORLD, &status);
    verify(&status, count, 4);
    fill(out, count, rank, 5);
    MPI_Isendrecv(out, count, MPI_INT, next, 5, in, LONGEST, MPI_INT, prev, 5, WORLD, &request);
    MPI_Wait(&request, &status);
    verify(&status, count, 5);
    fill(in, count, rank, 6);
    MPI_Sendrecv_replace(in, count, MPI_INT, next, 6, prev, 6, WORLD, &status);
    verify(&status, count, 6);
    fill(in, count, rank, 7);
    MPI_Isendrecv_replace_c(in, count, MPI_INT, next, 7, prev, 7, WORLD, &request);
    MPI_Wait(&request, &status);
    verify(&status, count, 7);
}

static void before_the_receive(void)
{
    MPI_Request request;
    MPI_Status status;
    int flag;

    fill(out, LONGEST, rank, 8);
    MPI_Bsend(out, LONGEST, MPI_INT, next, 8, WORLD);
    fill(out, LONGEST, rank, 9);
    MPI_Issend(out, 1, MPI_INT, next, 9, WORLD, &request);
    MPI_Probe(prev, 9, WORLD, &status);
    MPI_Barrier(WORLD);
    MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag, "a synchronous send completed before its receive");
    MPI_Barrier(WORLD);
    MPI_Recv(in, LONGEST, MPI_INT, prev, MPI_ANY_TAG, WORLD, &status);
    verify(&status, LONGEST, 8);
    MPI_Recv_c(in, LONGEST, MPI_INT, prev, MPI_ANY_TAG, WORLD, &status);
    verify(&status, 1, 9);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    static const int counts[] = {0, 2, 1001, LONGEST};
    static char buffer[2 * (sizeof out + MPI_BSEND_OVERHEAD)];
    void *detached;
    int size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size, prev = (rank + size - 1) % size;
    MPI_Buffer_attach(buffer, sizeof buffer);
    for (int i = 0; i < 4; i++) {
        modes(counts[i]);
        exchanges(counts[i]);
    }
    before_the_receive();
    MPI_Buffer_detach(&detached, &size);
    CHECK(detached == buffer && size == sizeof buffer, "detached another buffer");

    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    before_the_receive();
    MPI_Buffer_detach(&detached, &size);
    CHECK(detached == MPI_BUFFER_AUTOMATIC, "detached another buffer");
    MPI_Finalize();
    return 0;
}
