// ranks: 1 2 5
// Every collective gives the same results blocking, nonblocking and persistent, on an
// intracommunicator and between two groups of unequal size.
#include "forms.h"

enum { MOST = 5, LONG = 30000 };

static int out[MOST * LONG], in[MOST * LONG], counts[MOST], displs[MOST], offsets[MOST];
static MPI_Datatype types[MOST];

/* Peer p is rank first + p of the world. */
static MPI_Comm comm;
static int own, rank, size, peers, first, inter;

static int value(int from, int i)
{
    return 1 + from + 10 * i;
}

static int sum(int from, int count, int i)
{
    return count ? value(from, i) + sum(from + 1, count - 1, i) : 0;
}

static void reset(int n)
{
    for (int i = 0; i < MOST * n; i++) {
        out[i] = value(own, i);
        in[i] = 0;
    }
}

/* The v forms keep their blocks backwards. */
static int backwards(int n, int i)
{
    return (peers - 1 - i / n) * n + i % n;
}

static void rooted(int n, int root)
{
    int is_root = inter ? root == MPI_ROOT : root == rank, served = !inter || root >= 0;
    int gathered = is_root ? peers * n : 0, scattered = served ? n : 0;

    reset(n);
    RUN(Bcast, Ibcast, , out, n, MPI_INT, root, comm);
    EACH(n, out[i], value(served ? first + root : own, i));
    reset(n);
    RUN(Gather, Igather, _c, out, n, MPI_INT, in, n, MPI_INT, root, comm);
    EACH(gathered, in[i], value(first + i / n, i % n));
    RUN(Gatherv, Igatherv, , out, n, MPI_INT, in, counts, displs, MPI_INT, root, comm);
    EACH(gathered, in[backwards(n, i)], value(first + i / n, i % n));
    RUN(Scatter, Iscatter, , out, n, MPI_INT, in, n, MPI_INT, root, comm);
    EACH(scattered, in[i], value(first + root, rank * n + i));
    RUN(Scatterv, Iscatterv, , out, counts, displs, MPI_INT, in, n, MPI_INT, root, comm);
    EACH(scattered, in[i], value(first + root, (size - 1 - rank) * n + i));
    RUN(Reduce, Ireduce, _c, out, in, n, MPI_INT, MPI_SUM, root, comm);
    EACH(is_root ? n : 0, in[i], sum(first, peers, i));
}

static void everyone(int n)
{
    int all = peers * n, reversed = (size - 1 - rank) * n;

    reset(n);
    RUN(Barrier, Ibarrier, , comm);
    RUN(Allgather, Iallgather, _c, out, n, MPI_INT, in, n, MPI_INT, comm);
    EACH(all, in[i], value(first + i / n, i % n));
    RUN(Allgatherv, Iallgatherv, , out, n, MPI_INT, in, counts, displs, MPI_INT, comm);
    EACH(all, in[backwards(n, i)], value(first + i / n, i % n));
    RUN(Alltoall, Ialltoall, , out, n, MPI_INT, in, n, MPI_INT, comm);
    EACH(all, in[i], value(first + i / n, rank * n + i % n));
    RUN(Alltoallv, Ialltoallv, , out, counts, displs, MPI_INT, in, counts, displs, MPI_INT, comm);
    EACH(all, in[backwards(n, i)], value(first + i / n, reversed + i % n));
    reset(n);
    RUN(Alltoallw, Ialltoallw, , out, counts, offsets, types, in, counts, offsets, types, comm);
    EACH(all, in[backwards(n, i)], value(first + i / n, reversed + i % n));
    RUN(Allreduce, Iallreduce, , out, in, n, MPI_INT, MPI_SUM, comm);
    EACH(n, in[i], sum(first, peers, i));

    /* Both groups must have as many in all. */
    int share = n / MOST * peers, shares[MOST] = {0};
    RUN(Reduce_scatter_block, Ireduce_scatter_block, _c, out, in, share, MPI_INT, MPI_SUM, comm);
    EACH(share, in[i], sum(first, peers, rank * share + i));
    shares[size - 1] = n;
    RUN(Reduce_scatter, Ireduce_scatter, , out, rank == size - 1 ? in : NULL, shares, MPI_INT,
        MPI_SUM, comm);
    EACH(shares[rank], in[i], sum(first, peers, i));
    if (inter)
        return;

    RUN(Scan, Iscan, , out, in, n, MPI_INT, MPI_SUM, comm);
    EACH(n, in[i], sum(0, rank + 1, i));
    RUN(Exscan, Iexscan, _c, MPI_IN_PLACE, out, n, MPI_INT, MPI_SUM, comm);
    EACH(n, out[i], sum(0, rank ? rank : 1, i));
    reset(n);
    RUN(Alltoallw, Ialltoallw, , MPI_IN_PLACE, NULL, NULL, NULL, out, counts, offsets, types, comm);
    EACH(all, out[backwards(n, i)], value(i / n, reversed + i % n));
    reset(n);
    RUN(Reduce_scatter, Ireduce_scatter, , MPI_IN_PLACE, out, counts, MPI_INT, MPI_SUM, comm);
    EACH(n, out[i], sum(0, size, rank * n + i));
}

static void everything(void)
{
    static const int lengths[] = {0, 7, LONG};

    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int length = 0; length < 3; length++) {
        int n = lengths[length];
        for (int p = 0; p < peers; p++) {
            counts[p] = n;
            displs[p] = (peers - 1 - p) * n;
            offsets[p] = displs[p] * (int)sizeof(int);
            types[p] = n ? MPI_INT : MPI_DATATYPE_NULL;
        }
        for (form = 0; form < FORMS; form++) {
            everyone(n);
            /* Between groups, the root is the last of the upper one. */
            rooted(n, !inter || first ? peers - 1 : rank == size - 1 ? MPI_ROOT : MPI_PROC_NULL);
        }
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    comm = MPI_COMM_WORLD;
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &peers);
    everything();
    if (size > 1) {
        MPI_Comm half;
        int middle = size / 2;
        first = own < middle ? middle : 0;
        MPI_Comm_split(MPI_COMM_WORLD, first, 0, &half);
        MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, first, 0, &comm);
        MPI_Comm_remote_size(comm, &peers);
        inter = 1;
        everything();
    }
    return MPI_Finalize();
}
