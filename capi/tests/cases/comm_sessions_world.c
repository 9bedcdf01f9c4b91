// ranks: 1 6
// Sessions work before MPI_Init, across MPI_Finalize and after it.
#include <stdlib.h>

#include "sessions.h"

#define COUNT (1 << 18)

static int out[COUNT], in[COUNT];
static MPI_Session lasting;

/* It runs after the library's own exit handler. */
static void last(void)
{
    EQUAL(MPI_Session_finalize(&lasting), MPI_SUCCESS);
}

int main(void)
{
    MPI_Session session;
    MPI_Request request;
    int rank, size;
    MPI_Comm comm;

    atexit(last);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Session_finalize(&session);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    comm = open_on("mpi://WORLD", "across", &session);
    out[COUNT - 1] = rank + 1;
    MPI_Isend(out, COUNT, MPI_INT, (rank + 1) % size, 0, comm, &request);
    MPI_Finalize();
    MPI_Recv(in, COUNT, MPI_INT, (rank + size - 1) % size, 0, comm, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EQUAL(in[COUNT - 1], (rank + size - 1) % size + 1);
    MPI_Session_finalize(&session);

    use_a_session("after");
    return MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &lasting);
}
