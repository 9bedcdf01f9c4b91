// ranks: 1 2 4
// The neighbourhood collectives: on a grid whose periodic dimensions may have size 1 or 2, and on a
// graph with a repeated edge and a rank that has no neighbours.
#include "forms.h"

enum { SIDES = 6, UNTOUCHED = -7 };

static int rank, size, out[SIDES], in[SIDES];

static void reset(void)
{
    for (int i = 0; i < SIDES; i++) {
        out[i] = 10 * rank + i;
        in[i] = UNTOUCHED;
    }
}

static int block(int from, int index)
{
    return from == MPI_PROC_NULL ? UNTOUCHED : 10 * from + index;
}

static void grid(MPI_Comm comm)
{
    int from[SIDES], ones[SIDES], displs[SIDES];
    MPI_Count wide[SIDES];
    MPI_Aint sent[SIDES], received[SIDES];
    MPI_Datatype types[SIDES];

    for (int i = 0; i < SIDES; i++) {
        MPI_Cart_shift(comm, i / 2, 1, &from[i & ~1], &from[i | 1]);
        wide[i] = ones[i] = 1;
        displs[i] = SIDES - 1 - i;
        MPI_Get_address(&out[i], &sent[i]);
        MPI_Get_address(&in[i], &received[i]);
        types[i] = MPI_INT;
    }
    reset();
    RUN(Neighbor_allgather, Ineighbor_allgather, , out, 1, MPI_INT, in, 1, MPI_INT, comm);
    EACH(SIDES, in[i], block(from[i], 0));
    reset();
    RUN(Neighbor_allgatherv, Ineighbor_allgatherv, , out, 1, MPI_INT, in, ones, displs, MPI_INT,
        comm);
    EACH(SIDES, in[displs[i]], block(from[i], 0));
    reset();
    RUN(Neighbor_alltoall, Ineighbor_alltoall, _c, out, 1, MPI_INT, in, 1, MPI_INT, comm);
    EACH(SIDES, in[i], block(from[i], i ^ 1));
    reset();
    RUN(Neighbor_alltoallv, Ineighbor_alltoallv, , out, ones, displs, MPI_INT, in, ones, displs,
        MPI_INT, comm);
    EACH(SIDES, in[displs[i]], block(from[i], displs[i ^ 1]));
    reset();
    RUN(Neighbor_alltoallw, Ineighbor_alltoallw, _c, MPI_BOTTOM, wide, sent, types, MPI_BOTTOM,
        wide, received, types, comm);
    EACH(SIDES, in[i], block(from[i], i ^ 1));
}

/* Rank 0 sends twice to the last rank. */
static void graph(MPI_Comm comm)
{
    int sends = rank == 0, receives = rank == size - 1;

    reset();
    RUN(Neighbor_alltoall, Ineighbor_alltoall, , sends ? out : NULL, 1, MPI_INT,
        receives ? in : NULL, 1, MPI_INT, comm);
    EACH(2 * receives, in[i], i);
    RUN(Neighbor_allgather, Ineighbor_allgather, , sends ? out + 5 : NULL, 1, MPI_INT,
        receives ? in : NULL, 1, MPI_INT, comm);
    EACH(2 * receives, in[i], 5);
}

int main(int argc, char **argv)
{
    MPI_Comm cartesian, distributed;
    MPI_Request request;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int dims[] = {1, size > 1 ? 2 : 1, size > 2 ? 2 : 1}, periodic[] = {1, 1, 0};
    MPI_Cart_create(MPI_COMM_WORLD, 3, dims, periodic, 0, &cartesian);
    int sources[] = {0, 0}, destinations[] = {size - 1, size - 1};
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2 * (rank == size - 1), sources, MPI_UNWEIGHTED,
                                   2 * (rank == 0), destinations, MPI_UNWEIGHTED, MPI_INFO_NULL, 0,
                                   &distributed);
    for (form = 0; form < FORMS; form++) {
        grid(cartesian);
        graph(distributed);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_Ineighbor_allgather(out, 1, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD, &request),
          MPI_ERR_TOPOLOGY);
    return MPI_Finalize();
}
