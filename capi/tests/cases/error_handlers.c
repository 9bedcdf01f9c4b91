// ranks: 1 2
// An error goes to the handler of the communicator concerned, which may call MPI again: to
// communicate, to fail once more, or to replace and free itself.
#include "check.h"

#define WORLD MPI_COMM_WORLD

static int rank, size, calls, last_class, word;
static MPI_Comm last_comm;

static void record(MPI_Comm *comm, int *code, ...)
{
    calls++;
    last_comm = *comm;
    MPI_Error_class(*code, &last_class);
}

static void expect(MPI_Comm comm, int class)
{
    EQUAL(calls, 1);
    EQUAL(last_comm, comm);
    EQUAL(last_class, class);
    calls = 0;
}

static void reenter(MPI_Comm *comm, int *code, ...)
{
    int heard, prev = (rank + size - 1) % size;

    record(comm, code);
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 9, &heard, 1, MPI_INT, prev, 9, *comm,
                 MPI_STATUS_IGNORE);
    EQUAL(heard, prev);
    MPI_Barrier(*comm);
    MPI_Comm_set_errhandler(*comm, MPI_ERRORS_RETURN);
    FAILS(MPI_Send(&word, 1, MPI_INT, 0, -9, *comm), MPI_ERR_TAG);
}

static void forgive(MPI_Comm *comm, int *code, ...)
{
    record(comm, code);
    *code = MPI_SUCCESS;
}

static void install(MPI_Comm comm, MPI_Comm_errhandler_function *function)
{
    MPI_Errhandler handler;

    MPI_Comm_create_errhandler(function, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    EQUAL(handler, MPI_ERRHANDLER_NULL);
}

static MPI_Request truncated(MPI_Comm comm)
{
    MPI_Request request;
    int two[2] = {0}, me;

    MPI_Comm_rank(comm, &me);
    MPI_Irecv(&word, 1, MPI_INT, me, 0, comm, &request);
    MPI_Send(two, 2, MPI_INT, me, 0, comm);
    return request;
}

int main(int argc, char **argv)
{
    MPI_Errhandler first, second;
    MPI_Request request;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_get_errhandler(WORLD, &first);
    EQUAL(first, MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&first);

    install(WORLD, reenter);
    FAILS(MPI_Send(&word, 1, MPI_INT, size, 0, WORLD), MPI_ERR_RANK);
    expect(WORLD, MPI_ERR_RANK);
    install(WORLD, reenter);
    request = truncated(WORLD);
    FAILS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    expect(WORLD, MPI_ERR_TRUNCATE);

    install(WORLD, forgive);
    EQUAL(MPI_Send(&word, 1, MPI_INT, size, 0, WORLD), MPI_SUCCESS);
    expect(WORLD, MPI_ERR_RANK);

    install(WORLD, record);
    MPI_Type_size(MPI_DATATYPE_NULL, &word);
    expect(WORLD, MPI_ERR_TYPE);
    install(MPI_COMM_SELF, record);
    MPI_Type_size(MPI_DATATYPE_NULL, &word);
    expect(MPI_COMM_SELF, MPI_ERR_TYPE);
    MPI_Comm_size(MPI_COMM_NULL, &word);
    expect(MPI_COMM_SELF, MPI_ERR_COMM);

    /* The handler hears of the request's own error, and the caller of MPI_ERR_IN_STATUS. */
    request = truncated(WORLD);
    FAILS(MPI_Waitall(1, &request, MPI_STATUSES_IGNORE), MPI_ERR_IN_STATUS);
    expect(WORLD, MPI_ERR_TRUNCATE);

    /* A request outlives its communicator, and still has that one's handler. */
    MPI_Comm other, freed;
    MPI_Comm_dup(WORLD, &other);
    MPI_Comm_set_errhandler(other, MPI_ERRORS_RETURN);
    request = truncated(freed = other);
    MPI_Comm_free(&other);
    FAILS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    EQUAL(calls, 0);
    MPI_Comm_size(freed, &word);
    expect(MPI_COMM_SELF, MPI_ERR_COMM);

    /* Each handle that was handed out is freed once, and the communicator keeps its handler. */
    MPI_Comm_get_errhandler(WORLD, &first);
    MPI_Comm_get_errhandler(WORLD, &second);
    EQUAL(first, second);
    EQUAL(MPI_Errhandler_free(&first), MPI_SUCCESS);
    EQUAL(MPI_Errhandler_free(&second), MPI_SUCCESS);
    EQUAL(MPI_Comm_call_errhandler(WORLD, MPI_ERR_IO), MPI_SUCCESS);
    expect(WORLD, MPI_ERR_IO);
    MPI_Finalize();
    return 0;
}
