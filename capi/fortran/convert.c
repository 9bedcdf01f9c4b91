/* Strings, indices and arrays of handles. */
#include "binding.h"

#include <stdio.h>
#include <string.h>

void *allocate(size_t count, size_t size)
{
    size_t bytes;
    void *memory = __builtin_mul_overflow(count, size, &bytes) ? NULL : malloc(bytes ? bytes : 1);
    if (!memory) {
        fprintf(stderr, "weft: no memory to convert a Fortran argument of %zu times %zu bytes\n", count, size);
        PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_NO_MEM);
    }
    return memory;
}

char *to_text(const char *start, size_t length)
{
    while (length > 0 && start[length - 1] == ' ')
        length--;
    char *text = allocate(length + 1, 1);
    memcpy(text, start, length);
    text[length] = '\0';
    return text;
}

char *to_word(const char *start, size_t length)
{
    while (length > 0 && *start == ' ')
        start++, length--;
    return to_text(start, length);
}

void from_text(const char *text, char *start, size_t length)
{
    size_t used = strnlen(text, length);
    memcpy(start, text, used);
    memset(start + used, ' ', length - used);
}

void from_indices(int code, const int *count, int *indices)
{
    if (code == MPI_SUCCESS || code == MPI_ERR_IN_STATUS)
        for (int i = 0; i < *count; i++)
            indices[i]++;
}

/* A negative count is for C's function to refuse. */
void to_handles(struct handles *handles, const int *integers, MPI_Count count)
{
    handles->count = count > 0 ? count : 0;
    bool fits = handles->count <= sizeof handles->few / sizeof *handles->few;
    handles->all = fits ? handles->few : allocate(handles->count, sizeof *handles->all);
    for (size_t i = 0; i < handles->count; i++)
        handles->all[i] = TO_HANDLE(Request, integers[i]);
}

void free_handles(struct handles *handles)
{
    if (handles->all != handles->few)
        free(handles->all);
}

void from_handles(struct handles *handles, int *integers)
{
    for (size_t i = 0; i < handles->count; i++)
        FROM_HANDLE(handles->all[i], &integers[i]);
    free_handles(handles);
}

/* The next three leave MPI_COMM_NULL for the call itself to refuse, under its own name. */

int count_peers(int integer)
{
    MPI_Comm comm = TO_HANDLE(Comm, integer);
    int is_inter, size = 0;
    if (comm != MPI_COMM_NULL && !PMPI_Comm_test_inter(comm, &is_inter))
        (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &size);
    return size;
}

int count_neighbors(int integer, enum side side)
{
    MPI_Comm comm = TO_HANDLE(Comm, integer);
    int topology, rank, weighted, count = 0, degrees[2] = {0, 0};
    if (comm == MPI_COMM_NULL || PMPI_Topo_test(comm, &topology))
        return 0;
    switch (topology) {
    case MPI_CART:
        PMPI_Cartdim_get(comm, &count);
        return 2 * count;
    case MPI_GRAPH:
        PMPI_Comm_rank(comm, &rank);
        PMPI_Graph_neighbors_count(comm, rank, &count);
        return count;
    case MPI_DIST_GRAPH:
        PMPI_Dist_graph_neighbors_count(comm, &degrees[SOURCES], &degrees[DESTINATIONS], &weighted);
        return degrees[side];
    }
    return 0;
}

bool is_root(int root, MPI_Comm comm)
{
    int rank;
    return comm != MPI_COMM_NULL && !PMPI_Comm_rank(comm, &rank) && rank == root;
}
