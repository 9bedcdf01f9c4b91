// ranks: 1 3
// Each collective takes its C arguments rightly: in place, with rubbish where a rank's arguments
// do not count, in the large-count form, and with a user's operation. Bad ones get their class.
#include "check.h"
#include <string.h>

enum { MOST = 3 };
#define NO_TYPE MPI_DATATYPE_NULL

static MPI_Comm comm;
static int rank, size, root, all[2 * MOST], mine;

/* In the `v` forms each rank has one item, in reverse order and with gaps. */
static int ones[MOST] = {1, 1, 1}, places[MOST];
static MPI_Count large_ones[MOST] = {1, 1, 1};
static MPI_Aint large_places[MOST];

static void expect_ranks(int spread)
{
    for (int r = 0; r < size; r++)
        EQUAL(all[spread ? places[r] : r], r);
    memset(all, -1, sizeof all);
}

static void rooted(void)
{
    mine = rank;
    MPI_Bcast_c(&mine, 1, MPI_INT, root, comm);
    EQUAL(mine, root);
    if (rank == root) {
        all[root] = root;
        MPI_Gather(MPI_IN_PLACE, -1, NO_TYPE, all, 1, MPI_INT, root, comm);
        MPI_Scatter(all, 1, MPI_INT, MPI_IN_PLACE, -1, NO_TYPE, root, comm);
        expect_ranks(0);
        MPI_Gatherv_c(&rank, 1, MPI_INT, all, large_ones, large_places, MPI_INT, root, comm);
        MPI_Scatterv(all, ones, places, MPI_INT, &mine, 1, MPI_INT, root, comm);
        expect_ranks(1);
    } else {
        MPI_Gather(&rank, 1, MPI_INT, NULL, -1, NO_TYPE, root, comm);
        MPI_Scatter(NULL, -1, NO_TYPE, &mine, 1, MPI_INT, root, comm);
        EQUAL(mine, rank);
        mine = -1;
        MPI_Gatherv(&rank, 1, MPI_INT, NULL, NULL, NULL, NO_TYPE, root, comm);
        MPI_Scatterv_c(NULL, NULL, NULL, NO_TYPE, &mine, 1, MPI_INT, root, comm);
    }
    EQUAL(mine, rank);
}

static void everyone(void)
{
    int out[MOST] = {rank, rank, rank};

    MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, comm);
    expect_ranks(0);
    all[places[rank]] = rank;
    MPI_Allgatherv(MPI_IN_PLACE, -1, NO_TYPE, all, ones, places, MPI_INT, comm);
    expect_ranks(1);
    memcpy(all, out, sizeof out);
    MPI_Alltoall(MPI_IN_PLACE, -1, NO_TYPE, all, 1, MPI_INT, comm);
    expect_ranks(0);
    MPI_Alltoallv_c(out, large_ones, (MPI_Aint[]){0, 1, 2}, MPI_INT, all, large_ones, large_places, MPI_INT, comm);
    expect_ranks(1);
    for (int r = 0; r < size; r++)
        all[places[r]] = rank;
    MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, NO_TYPE, all, ones, places, MPI_INT, comm);
    expect_ranks(1);
}

/* Writes one number's digits after the other's, which does not commute. */
static void append_large(void *left, void *right, MPI_Count *count, MPI_Datatype *type)
{
    EQUAL(*count, 1);
    EQUAL(*type, MPI_INT);
    int shift = 10;
    while (shift <= *(int *)right)
        shift *= 10;
    *(int *)right += *(int *)left * shift;
}

static void append(void *left, void *right, int *count, MPI_Datatype *type)
{
    append_large(left, right, &(MPI_Count){*count}, type);
}

static void reductions(MPI_Op op)
{
    static const int digits[] = {0, 1, 12, 123};
    int digit = rank + 1;

    MPI_Reduce(&digit, rank == root ? &mine : NULL, 1, MPI_INT, op, root, comm);
    if (rank == root)
        EQUAL(mine, digits[size]);
    mine = digit;
    MPI_Allreduce_c(MPI_IN_PLACE, &mine, 1, MPI_INT, op, comm);
    EQUAL(mine, digits[size]);
    MPI_Scan(&digit, &mine, 1, MPI_INT, op, comm);
    EQUAL(mine, digits[rank + 1]);
    mine = 0;
    MPI_Exscan(&digit, rank ? &mine : NULL, 1, MPI_INT, op, comm);
    EQUAL(mine, digits[rank]);
    MPI_Op_commutative(op, &mine);
    EQUAL(mine, 0);
    MPI_Op_free(&op);
}

static void operations(void)
{
    const MPI_Op ops[] = {MPI_MAX, MPI_MIN, MPI_SUM, MPI_PROD, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR};
    const int want[][2] = {{12, 5}, {10, 0}, {22, 5}, {120, 0}, {8, 0}, {14, 5}, {6, 5}, {1, 0}, {1, 1}, {0, 1}};

    for (int i = 0; i < 10; i++) {
        int got[2] = {10, 5};
        MPI_Reduce_local((int[]){12, 0}, got, 2, MPI_INT, ops[i]);
        CHECK(got[0] == want[i][0] && got[1] == want[i][1], "operation %d gave %d, %d", i, got[0], got[1]);
    }
    MPI_Allreduce((int[]){-rank, rank}, all, 1, MPI_2INT, MPI_MINLOC, comm);
    EQUAL(all[1], size - 1);
    MPI_Allreduce((int[]){-rank, rank}, all, 1, MPI_2INT, MPI_MAXLOC, comm);
    EQUAL(all[1], 0);
}

static void refusals(void)
{
    MPI_Comm other, freed;
    float real = 0;

    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_dup(comm, &other);
    FAILS(MPI_Bcast(&mine, 1, MPI_INT, size, other), MPI_ERR_ROOT);
    FAILS(MPI_Gather(&mine, 1, MPI_INT, all, 1, MPI_INT, -1, other), MPI_ERR_ROOT);
    FAILS(MPI_Allgather(&mine, -1, MPI_INT, all, 1, MPI_INT, other), MPI_ERR_COUNT);
    FAILS(MPI_Allgather(&mine, 1, MPI_INT, MPI_IN_PLACE, 1, MPI_INT, other), MPI_ERR_BUFFER);
    FAILS(MPI_Allgatherv(&mine, 1, MPI_INT, all, NULL, places, MPI_INT, other), MPI_ERR_ARG);
    FAILS(MPI_Allgatherv(&mine, 1, MPI_INT, NULL, ones, places, MPI_INT, other), MPI_ERR_BUFFER);
    FAILS(MPI_Allgatherv(&mine, 1, MPI_INT, NULL, ones, (int[]){1, 2, 3}, MPI_INT, other), MPI_ERR_BUFFER);
    FAILS(MPI_Alltoall(&mine, 1, NO_TYPE, all, 1, MPI_INT, other), MPI_ERR_TYPE);
    FAILS(MPI_Allreduce(&mine, &mine, 1, MPI_INT, MPI_SUM, other), MPI_ERR_BUFFER);
    int aliased = size > 1 ? MPI_ERR_BUFFER : MPI_SUCCESS, between[MOST] = {1, 3, 5};
    FAILS(MPI_Alltoall(all, 1, MPI_INT, all, 1, MPI_INT, other), aliased);
    FAILS(MPI_Alltoallv(all, ones, places, MPI_INT, all, ones, places, MPI_INT, other), aliased);
    FAILS(MPI_Alltoallv(all, ones, places, MPI_INT, all, ones, between, MPI_INT, other), MPI_SUCCESS);
    MPI_Datatype ints[MOST] = {MPI_INT, MPI_INT, MPI_INT};
    int offsets[MOST] = {0, sizeof(int), 2 * sizeof(int)};
    FAILS(MPI_Alltoallw(all, ones, offsets, ints, all, ones, offsets, ints, other), aliased);
    FAILS(MPI_Allgather(all + rank, 1, MPI_INT, all, 1, MPI_INT, other), MPI_ERR_BUFFER);
    FAILS(MPI_Allgather(all, 0, MPI_INT, all, 0, MPI_INT, other), MPI_SUCCESS);
    FAILS(MPI_Allgatherv(all + places[rank], 1, MPI_INT, all, ones, places, MPI_INT, other), MPI_ERR_BUFFER);
    FAILS(MPI_Allgatherv(all, 1, MPI_INT, all, ones, between, MPI_INT, other), MPI_SUCCESS);
    FAILS(MPI_Gather(all + rank, 1, MPI_INT, all, 1, MPI_INT, rank, other), MPI_ERR_BUFFER);
    FAILS(MPI_Scatter(all, 1, MPI_INT, all + rank, 1, MPI_INT, rank, other), MPI_ERR_BUFFER);
    FAILS(MPI_Alltoall(all, 0, MPI_INT, all, 0, MPI_INT, other), MPI_SUCCESS);
    FAILS(MPI_Allreduce(&mine, all, 1, MPI_INT, MPI_OP_NULL, other), MPI_ERR_OP);
    FAILS(MPI_Allreduce(&mine, all, 1, MPI_INT, MPI_REPLACE, other), MPI_ERR_OP);
    FAILS(MPI_Allreduce(MPI_IN_PLACE, &real, 1, MPI_FLOAT, MPI_BXOR, other), MPI_ERR_OP);
    FAILS(MPI_Comm_split(other, rank ? MPI_UNDEFINED : -7, 0, &freed), rank ? MPI_SUCCESS : MPI_ERR_ARG);
    EQUAL(freed, MPI_COMM_NULL);

    freed = other;
    MPI_Comm_free(&other);
    EQUAL(other, MPI_COMM_NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_Barrier(freed), MPI_ERR_COMM);
    FAILS(MPI_Comm_free(&(MPI_Comm){MPI_COMM_WORLD}), MPI_ERR_COMM);
}

int main(int argc, char **argv)
{
    MPI_Op op;
    int world_rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_split(MPI_COMM_WORLD, 5, -world_rank, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    EQUAL(rank, size - 1 - world_rank);
    root = size / 2;
    for (int r = 0; r < size; r++)
        large_places[r] = places[r] = 2 * (size - 1 - r);

    rooted();
    everyone();
    MPI_Op_create(append, 0, &op);
    reductions(op);
    MPI_Op_create_c(append_large, 0, &op);
    reductions(op);
    operations();
    refusals();
    MPI_Comm_free(&comm);
    MPI_Finalize();
    return 0;
}
