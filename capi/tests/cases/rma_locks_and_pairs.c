// ranks: 2 4
// Exclusive locks exclude while others lock all ranks, a writer gets past readers that never stop,
// and long scattered accumulates of pairs, whose elements have gaps, arrive whole.
#include "check.h"

enum { TURNS = 5, PAIRS = 3000 };

struct pair { short value; int index; };

static int rank, size;
static struct window { int counter; struct pair pairs[2 * PAIRS]; } own;

static void contend(MPI_Win win)
{
    int value, least;

    for (int turn = 0; turn < TURNS * size; turn++) {
        int to = (rank + turn) % size;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, to, 0, win);
        MPI_Get(&value, 1, MPI_INT, to, 0, 1, MPI_INT, win);
        MPI_Win_flush_local(to, win);
        value++;
        MPI_Put(&value, 1, MPI_INT, to, 0, 1, MPI_INT, win);
        MPI_Win_unlock(to, win);
        MPI_Win_lock_all(0, win);
        MPI_Win_unlock_all(win);
    }
    double deadline = MPI_Wtime() + 60;
    do {
        CHECK(MPI_Wtime() < deadline, "an update was lost, or a writer starved");
        least = TURNS * size;
        MPI_Win_lock_all(0, win);
        for (int r = 0; r < size; r++) {
            MPI_Fetch_and_op(NULL, &value, MPI_INT, r, 0, MPI_NO_OP, win);
            MPI_Win_flush_all(win);
            least = value < least ? value : least;
        }
        MPI_Win_unlock_all(win);
    } while (least < TURNS * size);
}

static void maxloc(MPI_Win win, struct window *mem)
{
    static struct pair mine[PAIRS];
    MPI_Datatype evens;

    for (int i = 0; i < PAIRS; i++)
        mine[i] = (struct pair){1 + i + (i % size == rank), rank};
    MPI_Type_vector(PAIRS, 1, 2, MPI_SHORT_INT, &evens);
    MPI_Type_commit(&evens);
    MPI_Win_fence(0, win);
    MPI_Accumulate(mine, PAIRS, MPI_SHORT_INT, 0, sizeof(int), 1, evens, MPI_MAXLOC, win);
    MPI_Type_free(&evens);
    MPI_Win_fence(0, win);
    for (int i = 0; rank == 0 && i < PAIRS; i++) {
        EQUAL(mem->pairs[2 * i].value, i + 2);
        EQUAL(mem->pairs[2 * i].index, i % size);
        EQUAL(mem->pairs[2 * i + 1].value, 0);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int allocate = 0; allocate < 2; allocate++) {
        struct window *mem = &own;
        MPI_Win win;
        if (allocate)
            MPI_Win_allocate(sizeof own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &mem, &win);
        else
            MPI_Win_create(mem, sizeof own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        *mem = (struct window){0};
        MPI_Barrier(MPI_COMM_WORLD);
        contend(win);
        maxloc(win, mem);
        MPI_Win_free(&win);
    }
    MPI_Finalize();
    return 0;
}
