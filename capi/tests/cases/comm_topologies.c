// ranks: 7
// Grids, graphs and distributed graphs, with all their queries, which duplicates keep.
#include "members.h"
#include <string.h>

#define SAME(array, ...)                                                                  \
    CHECK(memcmp(array, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__})) == 0,         \
          "%s begins with %d, %d and is not {%s}", #array, array[0], array[1], #__VA_ARGS__)

static int rank, size, a[MOST], b[MOST], c[MOST], d[MOST];

static MPI_Comm copy_of(MPI_Comm comm, int kind)
{
    MPI_Comm copy, plain;
    MPI_Request request;

    OK(MPI_Comm_dup(comm, &copy));
    OK(MPI_Comm_idup(copy, &copy, &request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
    MPI_Topo_test(copy, a); EQUAL(a[0], kind);
    MPI_Comm_split(copy, 0, 0, &plain);
    MPI_Topo_test(plain, a); EQUAL(a[0], MPI_UNDEFINED);
    return copy;
}

static void grid(void)
{
    int dims[3] = {0, 3, 0}, row = rank / 2, column = rank % 2;
    MPI_Comm comm, sub;

    OK(MPI_Dims_create(36, 3, dims)); SAME(dims, 4, 3, 3);
    int tied[3] = {0};
    OK(MPI_Dims_create(5040, 3, tied)); SAME(tied, 21, 16, 15);
    OK(MPI_Dims_create(1, 0, NULL));
    FAILS(MPI_Dims_create(7, 2, ((int[]){2, 0})), MPI_ERR_DIMS);
    FAILS(MPI_Dims_create(8, 2, ((int[]){2, 2})), MPI_ERR_DIMS);
    FAILS(MPI_Dims_create(8, 2, ((int[]){-2, 0})), MPI_ERR_DIMS);
    comm = MPI_COMM_SELF;
    FAILS(MPI_Cart_create(MPI_COMM_WORLD, 3, dims, a, 0, &comm), MPI_ERR_ARG);
    EQUAL(comm, MPI_COMM_NULL);
    FAILS(MPI_Cartdim_get(MPI_COMM_WORLD, a), MPI_ERR_TOPOLOGY);

    OK(MPI_Cart_create(MPI_COMM_WORLD, 0, NULL, NULL, 0, &comm));
    EQUAL(comm != MPI_COMM_NULL, rank == 0);
    if (rank == 0) {
        OK(MPI_Cart_rank(comm, NULL, a)); EQUAL(a[0], 0);
        OK(MPI_Cart_get(comm, 0, NULL, NULL, NULL));
        FAILS(MPI_Cart_shift(comm, 0, 1, a, b), MPI_ERR_ARG);
    }

    MPI_Cart_map(MPI_COMM_WORLD, 3, (int[]){3, 1, 2}, (int[]){1, 1, 0}, a);
    EQUAL(a[0], rank < 6 ? rank : MPI_UNDEFINED);
    OK(MPI_Cart_create(MPI_COMM_WORLD, 3, ((int[]){3, 1, 2}), ((int[]){1, 5, 0}), 1, &comm));
    EQUAL(comm != MPI_COMM_NULL, rank < 6);
    if (comm == MPI_COMM_NULL)
        return;
    comm = copy_of(comm, MPI_CART);
    REACHES(comm, 6, ((int[]){0, 1, 2, 3, 4, 5}));
    MPI_Cartdim_get(comm, a); EQUAL(a[0], 3);
    MPI_Cart_get(comm, MOST, a, b, c); SAME(a, 3, 1, 2); SAME(b, 1, 1, 0); SAME(c, row, 0, column);
    MPI_Cart_coords(comm, 5, 3, a); SAME(a, 2, 0, 1);
    MPI_Cart_rank(comm, (int[]){-4, 9, 1}, a); EQUAL(a[0], 5);
    MPI_Cart_shift(comm, 0, -4, a, a + 1); SAME(a, (rank + 2) % 6, (rank + 4) % 6);
    MPI_Cart_shift(comm, 1, -2147483647 - 1, a, a + 1); SAME(a, rank, rank);
    MPI_Cart_shift(comm, 2, 1, a, a + 1);
    SAME(a, column ? rank - 1 : MPI_PROC_NULL, column ? MPI_PROC_NULL : rank + 1);
    FAILS(MPI_Cart_rank(comm, ((int[]){0, 0, 2}), a), MPI_ERR_ARG);
    FAILS(MPI_Cart_coords(comm, 6, 3, a), MPI_ERR_RANK);
    FAILS(MPI_Cart_coords(comm, 0, 2, a), MPI_ERR_ARG);
    FAILS(MPI_Graphdims_get(comm, a, b), MPI_ERR_TOPOLOGY);

    OK(MPI_Cart_sub(comm, ((int[]){1, 0, 0}), &sub));
    REACHES(sub, 3, ((int[]){column, column + 2, column + 4}));
    OK(MPI_Cart_sub(comm, ((int[]){0, 1, 1}), &sub));
    REACHES(sub, 2, ((int[]){2 * row, 2 * row + 1}));
    MPI_Cart_get(sub, 2, a, b, c); SAME(a, 1, 2); SAME(b, 1, 0); SAME(c, 0, column);
    OK(MPI_Cart_sub(comm, ((int[]){0, 0, 0}), &sub));
    REACHES(sub, 1, &rank);
    MPI_Cartdim_get(sub, a); EQUAL(a[0], 0);
}

static void graph(void)
{
    int index[] = {3, 3, 5}, edges[] = {2, 0, 2, 0, 0};
    MPI_Comm comm;

    FAILS(MPI_Graph_create(MPI_COMM_WORLD, 2, index, edges, 0, &comm), MPI_ERR_RANK);
    FAILS(MPI_Graph_create(MPI_COMM_WORLD, 2, ((int[]){2, 1}), edges, 0, &comm), MPI_ERR_ARG);
    FAILS(MPI_Graph_create(MPI_COMM_SELF, 3, index, edges, 0, &comm), MPI_ERR_ARG);
    OK(MPI_Graph_create(MPI_COMM_WORLD, 0, NULL, NULL, 0, &comm));
    EQUAL(comm == MPI_COMM_NULL, 1);
    MPI_Graph_map(MPI_COMM_WORLD, 3, index, edges, a); EQUAL(a[0], rank < 3 ? rank : MPI_UNDEFINED);
    OK(MPI_Graph_create(MPI_COMM_WORLD, 3, index, edges, 0, &comm));
    EQUAL(comm != MPI_COMM_NULL, rank < 3);
    if (comm == MPI_COMM_NULL)
        return;
    comm = copy_of(comm, MPI_GRAPH);
    MPI_Graphdims_get(comm, a, a + 1); SAME(a, 3, 5);
    MPI_Graph_get(comm, MOST, MOST, a, b); SAME(a, 3, 3, 5); SAME(b, 2, 0, 2, 0, 0);
    MPI_Graph_neighbors_count(comm, 1, a); EQUAL(a[0], 0);
    a[2] = -9;
    MPI_Graph_neighbors(comm, 0, 2, a); SAME(a, 2, 0, -9);
    FAILS(MPI_Graph_neighbors_count(comm, 3, a), MPI_ERR_RANK);
}

static void distributed(void)
{
    int before = (rank + size - 1) % size, after = (rank + 1) % size;
    MPI_Comm comm;

    OK(MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, ((int[]){before, MPI_PROC_NULL}),
                                      MPI_UNWEIGHTED, 1, &after, MPI_UNWEIGHTED, MPI_INFO_NULL, 0,
                                      &comm));
    comm = copy_of(comm, MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(comm, a, a + 1, a + 2); SAME(a, 2, 1, 0);
    MPI_Dist_graph_neighbors(comm, 2, a, MPI_UNWEIGHTED, 1, b, NULL);
    SAME(a, before, MPI_PROC_NULL); EQUAL(b[0], after);

    OK(MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 0, NULL, MPI_WEIGHTS_EMPTY, 0, NULL,
                                      MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, 0, &comm));
    MPI_Dist_graph_neighbors_count(comm, a, a + 1, a + 2); SAME(a, 0, 0, 1);

    /* Rank r names the edges of rank r + 3, to the next two, and rank 6 one more from 0 to 1. */
    int source = (rank + 3) % size;
    OK(MPI_Dist_graph_create(MPI_COMM_WORLD, rank == 6 ? 2 : 1, ((int[]){source, 0}), ((int[]){2, 1}),
                             ((int[]){(source + 2) % size, (source + 1) % size, 1}),
                             ((int[]){20 + source, 10 + source, 99}), MPI_INFO_NULL, 1, &comm));
    comm = copy_of(comm, MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(comm, a, a + 1, a + 2);
    SAME(a, 2 + (rank == 1), 2 + (rank == 0), 1);
    MPI_Dist_graph_neighbors(comm, MOST, a, b, MOST, c, d);
    SAME(c, (rank + 2) % size, after); SAME(d, 20 + rank, 10 + rank);
    for (int i = 0; i < 2; i++)
        EQUAL(b[i], a[i] + 10 * ((rank + size - a[i]) % size));
    if (rank == 1) {
        SAME(a, 6, 0, 0); SAME(b, 26, 10, 99);
    }
    OK(MPI_Dist_graph_neighbors(comm, 1, a, MPI_UNWEIGHTED, 0, NULL, MPI_WEIGHTS_EMPTY));

    /* One rank's mistake fails all, and hangs none. */
    FAILS(MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &rank, (int[]){1}, (int[]){rank + 1},
                                MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &comm),
          rank == 6 ? MPI_ERR_RANK : MPI_ERR_TOPOLOGY);
    FAILS(MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &rank, (int[]){rank - 1}, 1, &rank, &rank,
                                         MPI_INFO_NULL, 0, &comm),
          rank == 0 ? MPI_ERR_ARG : MPI_ERR_TOPOLOGY);
}

int main(void)
{
    begin(&rank, &size);
    grid();
    graph();
    distributed();
    MPI_Finalize();
    return 0;
}
