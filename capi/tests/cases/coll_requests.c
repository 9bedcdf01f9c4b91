// ranks: 2 3
// A collective's request outlives its datatype, operation, communicator and lists, advances while
// the program waits for something else, and if persistent may start in any order with others.
#include "check.h"

enum { N = 20000 };

static int rank, size, out[2 * N], in[2 * N];

/* Appends digits, in every other int. It does not commute. */
static void append(void *left, void *right, int *count, MPI_Datatype *type)
{
    MPI_Aint lower, extent;

    MPI_Type_get_extent(*type, &lower, &extent);
    EQUAL(extent, 2 * sizeof(int));
    for (int i = 0; i < 2 * *count; i += 2) {
        int high = ((int *)left)[i], *low = (int *)right + i;
        for (int rest = *low; rest; rest /= 10)
            high *= 10;
        *low += high;
    }
}

static void expect_digits(void)
{
    for (int i = 0; i < 2 * N; i++) {
        EQUAL(in[i], i % 2 ? 0 : size == 2 ? 12 : 123);
        in[i] = 0;
    }
}

static void outliving(void)
{
    MPI_Comm comm;
    MPI_Datatype spaced;
    MPI_Op op;
    MPI_Request once, often[2];
    int counts[] = {1, 1, 1}, displs[] = {2, 1, 0}, own, all[6] = {0};

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Op_create(append, 0, &op);
    MPI_Iallreduce(out, in, N, spaced, op, comm, &once);
    MPI_Allreduce_init(out, in, N, spaced, op, comm, MPI_INFO_NULL, &often[0]);
    MPI_Allgatherv_init(&own, 1, MPI_INT, all, counts, displs, spaced, comm, MPI_INFO_NULL,
                        &often[1]);
    MPI_Type_free(&spaced);
    MPI_Op_free(&op);
    MPI_Comm_free(&comm);
    counts[0] = displs[0] = -1;

    MPI_Wait(&once, MPI_STATUS_IGNORE);
    expect_digits();
    for (int round = 0; round < 3; round++) {
        own = 10 * round + rank;
        MPI_Start(&often[rank % 2]);
        MPI_Start(&often[!(rank % 2)]);
        MPI_Waitall(2, often, MPI_STATUSES_IGNORE);
        expect_digits();
        for (int r = 0; r < size; r++)
            EQUAL(all[2 * (2 - r)], 10 * round + r);
    }
    MPI_Request_free(&often[0]);
    MPI_Request_free(&often[1]);
}

/* Rank 1's sum ends only if rank 0 works on it inside MPI_Recv. */
static void advancing(void)
{
    MPI_Request request;

    MPI_Iallreduce(out, in, 2 * N, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    EQUAL(in[N], size * (size + 1) / 2);
}

static void failing(void)
{
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Request request;

    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    FAILS(MPI_Ibcast(in, 1, MPI_INT, size, comm, &request), MPI_ERR_ROOT);
    FAILS(MPI_Bcast_init(in, 1, MPI_INT, MPI_ROOT, comm, MPI_INFO_NULL, &request), MPI_ERR_ROOT);
    FAILS(MPI_Iallreduce(out, in, 1, MPI_FLOAT, MPI_BAND, comm, &request), MPI_ERR_OP);
    MPI_Iallreduce(out, in, rank ? 1 : N, MPI_INT, MPI_SUM, comm, &request);
    FAILS(MPI_Cancel(&request), MPI_ERR_REQUEST);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS, "the counts differ");
}

/* Enough rounds for both kinds to move from messages to shared memory. */
static void crossing_a_blocking_one(void)
{
    for (int round = 0; round < 40; round++) {
        MPI_Request request;
        int early = rank == round % size, sum, largest;

        if (early)
            MPI_Iallreduce(&round, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Allreduce(&rank, &largest, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        if (!early)
            MPI_Iallreduce(&round, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EQUAL(sum, round * size);
        EQUAL(largest, size - 1);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < 2 * N; i++)
        out[i] = rank + 1;
    crossing_a_blocking_one();
    outliving();
    advancing();
    failing();
    return MPI_Finalize();
}
