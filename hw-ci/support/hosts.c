/* The jobs of hw-ci/hosts. Usage: hosts exchange|collectives|hold FILE|forever|late SECONDS|flood SECONDS */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { LONG = 1 << 18, SHORT = 1 << 10, FLOOD = 4000 };

static int rank, size;

static void expect(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "rank %d: %s is wrong\n", rank, what);
        MPI_Abort(MPI_COMM_WORLD, 9);
    }
}

/* Keeps out of MPI. */
static void compute(int seconds)
{
    time_t end = time(NULL) + seconds + 1;
    while (time(NULL) < end)
        usleep(1000);
}

/* Every pair of ranks talks, and a long message goes round. */
static void exchange(int length)
{
    int before = (rank + size - 1) % size;
    int *out = malloc(length * sizeof *out), *in = malloc(length * sizeof *in);
    for (int step = 1; step < size; step++) {
        int from = (rank + size - step) % size;
        MPI_Sendrecv(&rank, 1, MPI_INT, (rank + step) % size, 0, in, 1, MPI_INT, from, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        expect(*in == from, "a short message");
    }
    for (int i = 0; i < length; i++)
        out[i] = rank + i;
    MPI_Sendrecv(out, length, MPI_INT, (rank + 1) % size, 1, in, length, MPI_INT, before, 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < length; i++)
        expect(in[i] == before + i, "a long message");
    free(out);
    free(in);
}

/* Rank 1 computes while it is being called, and rank 2 just after it has called. */
static void late(int seconds)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int value = -1;
    if (rank != 1)
        MPI_Isend(&rank, 1, MPI_INT, rank == 0, 2, MPI_COMM_WORLD, &request);
    if (rank != 0)
        compute(seconds);
    if (rank < 2) {
        MPI_Recv(&value, 1, MPI_INT, 2 - 2 * rank, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        expect(value == 2 - 2 * rank, "a late message");
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Rank 0 sends more than the sockets hold. Rank 1 takes the first round at once, which earns
 * rank 0 credit, and computes before it takes the second. */
static void flood(int seconds)
{
    static int data[FLOOD][SHORT];
    static MPI_Request requests[FLOOD];
    for (int round = 0; round < 2 && rank < 2; round++) {
        if (rank == 1 && round == 1)
            compute(seconds);
        if (rank == 1 && round == 0)
            MPI_Probe(0, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < FLOOD; i++) {
            data[i][SHORT - 1] = rank == 0 ? i : -1;
            if (rank == 0)
                MPI_Isend(data[i], SHORT, MPI_INT, 1, 3, MPI_COMM_WORLD, &requests[i]);
            else
                MPI_Irecv(data[i], SHORT, MPI_INT, 0, 3, MPI_COMM_WORLD, &requests[i]);
        }
        if (rank == 0)
            MPI_Send(NULL, 0, MPI_INT, 1, 4, MPI_COMM_WORLD);
        else
            MPI_Recv(NULL, 0, MPI_INT, 0, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Waitall(FLOOD, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < FLOOD; i++)
            expect(data[i][SHORT - 1] == i, "a message of the flood");
        if (round == 0)
            MPI_Sendrecv(NULL, 0, MPI_INT, 1 - rank, 5, NULL, 0, MPI_INT, 1 - rank, 5,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* From every root, short and long, and often enough for each host to get its shared memory. */
static void collectives(void)
{
    static int data[LONG], sums[LONG];
    float first = 0;
    for (int round = 0; round < 2 * size; round++) {
        int root = round % size, length = round < size ? 3 : LONG;
        float part = 1.0f / (3 + rank), sum;
        MPI_Allreduce(&part, &sum, 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        first = round ? first : sum;
        expect(sum == first, "an inexact sum");
        for (int i = 0; i < length; i++)
            data[i] = rank + i;
        MPI_Reduce(data, sums, length, MPI_INT, MPI_SUM, root, MPI_COMM_WORLD);
        MPI_Bcast(sums, length, MPI_INT, root, MPI_COMM_WORLD);
        MPI_Allreduce(MPI_IN_PLACE, data, length, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        for (int i = 0; i < length; i++)
            expect(sums[i] == size * i + size * (size - 1) / 2 && data[i] == sums[i], "a sum");
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv)
{
    char host[256];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (!strcmp(argv[1], "late"))
        late(atoi(argv[2]));
    if (!strcmp(argv[1], "collectives"))
        collectives();
    if (!strcmp(argv[1], "flood"))
        flood(atoi(argv[2]));
    exchange(LONG);
    gethostname(host, sizeof host);
    printf("rank %d %s %d\n", rank, host, (int)getpid());
    fflush(stdout);
    while (!strcmp(argv[1], "hold") && access(argv[2], F_OK))
        usleep(50000);
    while (!strcmp(argv[1], "forever")) {
        exchange(SHORT);
        usleep(20000);
    }
    return MPI_Finalize();
}
