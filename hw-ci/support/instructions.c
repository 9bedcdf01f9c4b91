// Usage: instructions FIFO FIFO, on two ranks under `callgrind --collect-atstart=no`.
// The ranks pass 8 bytes back and forth. They take turns through the FIFOs, so no call ever waits,
// and its count does not depend on timing. Rank 0 dumps the count of each kind of call by name.
#include <fcntl.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

// TRIPS is many laps of the ring, so work that is done once in a batch has its share.
enum { WARM_UP = 1024, TRIPS = 8192 };
typedef enum { SEND, RECV, ISEND_WAIT, IRECV_WAIT, NOTHING } Kind;
static const char *const NAMES[] = {"send", "recv", "isend-wait", "irecv-wait"};

static int rank, peer, fifo[2];
static Kind counted = NOTHING;
static uint64_t number;

#define CALL(kind, call)                                  \
    do {                                                  \
        if (counted == kind) {                            \
            CALLGRIND_TOGGLE_COLLECT;                     \
            call;                                         \
            CALLGRIND_TOGGLE_COLLECT;                     \
        } else {                                          \
            call;                                         \
        }                                                 \
    } while (0)

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "rank %d: %s\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void give_turn(void) { require(write(fifo[peer], "", 1) == 1, "cannot write to the FIFO"); }
static void await_turn(void) { require(read(fifo[rank], &(char){0}, 1) == 1, "cannot read the FIFO"); }

static void blocking(int from) {
    uint64_t got = 0;
    if (rank == from) {
        CALL(SEND, MPI_Send(&number, 8, MPI_BYTE, peer, 0, MPI_COMM_WORLD));
        give_turn();
        return;
    }
    await_turn();
    CALL(RECV, MPI_Recv(&got, 8, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    require(got == number, "wrong payload");
}

// The receive is posted before the message leaves.
static void nonblocking(int from) {
    uint64_t got = 0;
    MPI_Request request;
    if (rank == from) {
        await_turn();
        CALL(ISEND_WAIT, (MPI_Isend(&number, 8, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &request),
                          MPI_Wait(&request, MPI_STATUS_IGNORE)));
        give_turn();
        return;
    }
    CALL(IRECV_WAIT, MPI_Irecv(&got, 8, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &request));
    give_turn();
    await_turn();
    CALL(IRECV_WAIT, MPI_Wait(&request, MPI_STATUS_IGNORE));
    require(got == number, "wrong payload");
}

static void trips(void (*pass)(int from), int count) {
    for (int i = 0; i < 2 * count; i++, number++) pass(i % 2);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    peer = 1 - rank;
    require(argc == 3, "give two FIFOs");
    for (int i = 0; i < 2; i++) require((fifo[i] = open(argv[1 + i], O_RDWR)) >= 0, "cannot open a FIFO");
    // Connecting needs both ranks inside the library at once.
    for (int i = 0; i < 4; i++)
        MPI_Sendrecv_replace(&number, 8, MPI_BYTE, peer, 0, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    for (Kind kind = SEND; kind < NOTHING; kind++) {
        void (*pass)(int) = kind < ISEND_WAIT ? blocking : nonblocking;
        counted = NOTHING;
        trips(pass, WARM_UP);
        counted = kind;
        trips(pass, TRIPS);
        char label[64];
        snprintf(label, sizeof label, "%s %d", NAMES[kind], TRIPS);
        if (rank == 0) CALLGRIND_DUMP_STATS_AT(label);
    }
    return MPI_Finalize();
}
