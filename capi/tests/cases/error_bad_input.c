// ranks: 1 2
// Each kind of bad input gets its error class, and the library works afterwards.
#include "check.h"
#include <limits.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int word, other, size;
static MPI_Request request;
static MPI_Datatype type;

static void envelopes(void)
{
    FAILS(MPI_Send(&word, 1, MPI_INT, size, 0, WORLD), MPI_ERR_RANK);
    FAILS(MPI_Send(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK);
    FAILS(MPI_Issend(&word, 1, MPI_INT, -77, 0, WORLD, &request), MPI_ERR_RANK);
    FAILS(MPI_Send_init(&word, 1, MPI_INT, size, 0, WORLD, &request), MPI_ERR_RANK);
    FAILS(MPI_Recv(&word, 1, MPI_INT, size, 0, WORLD, IGNORE), MPI_ERR_RANK);
    FAILS(MPI_Recv_init(&word, 1, MPI_INT, INT_MAX, 0, WORLD, &request), MPI_ERR_RANK);
    FAILS(MPI_Probe(size, 0, WORLD, IGNORE), MPI_ERR_RANK);
    FAILS(MPI_Sendrecv(&word, 1, MPI_INT, size, 0, &other, 1, MPI_INT, 0, 0, WORLD, IGNORE), MPI_ERR_RANK);
    FAILS(MPI_Sendrecv(&word, 1, MPI_INT, 0, 0, &other, 1, MPI_INT, size, 0, WORLD, IGNORE), MPI_ERR_RANK);
    FAILS(MPI_Send(&word, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG);
    FAILS(MPI_Irecv(&word, 1, MPI_INT, 0, -77, WORLD, &request), MPI_ERR_TAG);
    FAILS(MPI_Iprobe(0, INT_MIN, WORLD, &word, IGNORE), MPI_ERR_TAG);
}

static void buffers(void)
{
    MPI_Datatype uncommitted;

    FAILS(MPI_Send(&word, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    FAILS(MPI_Recv_c(&word, -1, MPI_INT, 0, 0, WORLD, IGNORE), MPI_ERR_COUNT);
    FAILS(MPI_Send_c(&word, INT64_MAX / 2, MPI_DOUBLE, 0, 0, WORLD), MPI_ERR_COUNT);
    FAILS(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    FAILS(MPI_Recv(NULL, 1, MPI_INT, 0, 0, WORLD, IGNORE), MPI_ERR_BUFFER);
    FAILS(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    FAILS(MPI_Bsend(&word, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    MPI_Type_contiguous(1, MPI_INT, &uncommitted);
    FAILS(MPI_Send(&word, 1, uncommitted, 0, 0, WORLD), MPI_ERR_TYPE);
    FAILS(MPI_Irecv(&word, 1, uncommitted, 0, 0, WORLD, &request), MPI_ERR_TYPE);
    MPI_Type_free(&uncommitted);
    other = 0;
    FAILS(MPI_Pack(&word, 1, MPI_INT, &word, 3, &other, WORLD), MPI_ERR_TRUNCATE);
    FAILS(MPI_Unpack(&word, 3, &other, &word, 1, MPI_INT, WORLD), MPI_ERR_TRUNCATE);
    other = -1;
    FAILS(MPI_Pack(&word, 1, MPI_BYTE, &word, 4, &other, WORLD), MPI_ERR_ARG);
}

static void pointers(void)
{
    FAILS(MPI_Comm_rank(WORLD, NULL), MPI_ERR_ARG);
    FAILS(MPI_Isend(&word, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG);
    FAILS(MPI_Waitall(1, NULL, MPI_STATUSES_IGNORE), MPI_ERR_ARG);
    FAILS(MPI_Waitall(-1, &request, MPI_STATUSES_IGNORE), MPI_ERR_COUNT);
    FAILS(MPI_Get_count(IGNORE, MPI_INT, &word), MPI_ERR_ARG);
    FAILS(MPI_Type_indexed(1, NULL, &word, MPI_INT, &type), MPI_ERR_ARG);
    FAILS(MPI_Comm_create_errhandler(NULL, &(MPI_Errhandler){0}), MPI_ERR_ARG);
    FAILS(MPI_Error_class(-5, &word), MPI_ERR_ARG);
}

static void handles(void)
{
    MPI_Datatype freed, live;
    MPI_Request finished;

    MPI_Type_dup(MPI_INT, &freed);
    type = freed;
    MPI_Type_free(&type);
    MPI_Type_dup(MPI_INT, &live);
    MPI_Irecv(&word, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &finished);
    request = finished;
    MPI_Wait(&request, IGNORE);

    void *const garbage[] = {NULL, &word, (void *)-1, (void *)0x80000000, (void *)0xdeadbeef, freed, MPI_INFO_ENV};
    for (size_t i = 0; i < sizeof garbage / sizeof *garbage; i++) {
        FAILS(MPI_Send(&word, 1, MPI_INT, 0, 0, garbage[i]), MPI_ERR_COMM);
        FAILS(MPI_Send(&word, 1, garbage[i], 0, 0, WORLD), MPI_ERR_TYPE);
        FAILS(MPI_Type_free(&(MPI_Datatype){garbage[i]}), MPI_ERR_TYPE);
        FAILS(MPI_Comm_set_errhandler(WORLD, garbage[i]), MPI_ERR_ERRHANDLER);
        FAILS(MPI_Mrecv(&word, 1, MPI_INT, &(MPI_Message){garbage[i]}, IGNORE), MPI_ERR_REQUEST);
        FAILS(MPI_Wait(&(MPI_Request){garbage[i]}, IGNORE), MPI_ERR_REQUEST);
        FAILS(MPI_Waitall(1, &(MPI_Request){garbage[i]}, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST);
        FAILS(MPI_Waitany(1, &(MPI_Request){garbage[i]}, &word, IGNORE), MPI_ERR_REQUEST);
    }
    FAILS(MPI_Comm_size(MPI_COMM_NULL, &word), MPI_ERR_COMM);
    FAILS(MPI_Comm_size((MPI_Comm)live, &word), MPI_ERR_COMM);
    FAILS(MPI_Type_size(MPI_DATATYPE_NULL, &word), MPI_ERR_TYPE);
    FAILS(MPI_Send(&word, 1, MPI_DATATYPE_NULL, 0, 0, MPI_COMM_WORLD), MPI_ERR_TYPE);
    FAILS(MPI_Sendrecv(NULL, 0, MPI_DATATYPE_NULL, 0, 0, NULL, 0, MPI_DATATYPE_NULL, 0, 0, MPI_COMM_SELF,
                       MPI_STATUS_IGNORE), MPI_SUCCESS);
    FAILS(MPI_Type_size((MPI_Datatype)WORLD, &word), MPI_ERR_TYPE);
    FAILS(MPI_Type_free(&(MPI_Datatype){MPI_INT}), MPI_ERR_TYPE);
    FAILS(MPI_Mrecv(&word, 1, MPI_INT, &(MPI_Message){MPI_MESSAGE_NULL}, IGNORE), MPI_ERR_REQUEST);
    FAILS(MPI_Request_free(&request), MPI_ERR_REQUEST);
    FAILS(MPI_Cancel(&request), MPI_ERR_REQUEST);
    FAILS(MPI_Start(&request), MPI_ERR_REQUEST);
    FAILS(MPI_Test(&finished, &word, IGNORE), MPI_ERR_REQUEST);
    MPI_Type_free(&live);
}

static void types(void)
{
    MPI_Datatype huge, nested = MPI_INT;
    int one = 1, two = 2, minus = -1, code = MPI_SUCCESS;

    FAILS(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT);
    FAILS(MPI_Type_vector(1, -1, 1, MPI_INT, &type), MPI_ERR_ARG);
    FAILS(MPI_Type_indexed(1, &minus, &one, MPI_INT, &type), MPI_ERR_ARG);
    FAILS(MPI_Type_create_subarray(1, &one, &two, &one, MPI_ORDER_C, MPI_INT, &type), MPI_ERR_ARG);
    FAILS(MPI_Type_create_subarray(1, &two, &one, &one, 0, MPI_INT, &type), MPI_ERR_ARG);
    MPI_Type_contiguous_c((MPI_Count)1 << 60, MPI_INT, &huge);
    FAILS(MPI_Type_contiguous(4, huge, &type), MPI_ERR_COUNT);
    FAILS(MPI_Type_vector_c(2, 1, INT64_MAX, MPI_INT, &type), MPI_ERR_COUNT);
    MPI_Type_commit(&huge);
    FAILS(MPI_Send(&word, INT_MAX, huge, 0, 0, WORLD), MPI_ERR_COUNT);
    FAILS(MPI_Pack_size(1, huge, WORLD, &word), MPI_ERR_VALUE_TOO_LARGE);
    MPI_Type_free(&huge);
    for (int depth = 0; depth < 100000 && code == MPI_SUCCESS; depth++)
        code = MPI_Type_vector(1, 1, 2, nested, &nested);
    FAILS(code, MPI_ERR_TYPE);
}

static void explanation(void)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;

    MPI_Error_string(MPI_Send(&word, 1, MPI_INT, 4711, 0, WORLD), text, &length);
    CHECK(strstr(text, "MPI_Send") && strstr(text, "4711"), "the text is \"%.400s\"", text);
    EQUAL(length, strlen(text));
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_Init(&argc, &argv), MPI_ERR_OTHER);
    envelopes();
    buffers();
    pointers();
    handles();
    types();
    explanation();

    /* No refused call left a message or a receive behind. */
    MPI_Barrier(WORLD);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &word, IGNORE);
    EQUAL(word, 0);
    int rank;
    MPI_Comm_rank(WORLD, &rank);
    MPI_Sendrecv(&size, 1, MPI_INT, rank, 0, &word, 1, MPI_INT, rank, 0, WORLD, IGNORE);
    EQUAL(word, size);
    MPI_Finalize();
    return 0;
}
