// ranks: 3
// Once a flush has returned, a third rank sees the update, however the origin's habits change:
// flushing each put, several at once, or with an accumulate or a long put in between.
#include "check.h"

enum { LONG = 40000, ROUNDS = 600 };

static int mem[1 + LONG], values[LONG];

// Runs of eight rounds are alike, so that a habit forms and then breaks.
static void update(int round, MPI_Win win)
{
    int kind = round / 8 % 2 ? round / 16 % 4 + 1 : 0, count = kind == 4 ? LONG : 1;

    for (int i = 0; i < count; i++) values[i] = round;
    if (kind == 3) MPI_Accumulate(values, 1, MPI_INT, 1, LONG, 1, MPI_INT, MPI_REPLACE, win);
    MPI_Put(values, 1, MPI_INT, 1, kind ? 0 : LONG, 1, MPI_INT, win);
    if (kind == 2) MPI_Accumulate(values, 1, MPI_INT, 1, LONG, 1, MPI_INT, MPI_REPLACE, win);
    if (kind == 1 || kind == 4) MPI_Put(values, count, MPI_INT, 1, 1 + LONG - count, count, MPI_INT, win);
    if (round % 50) MPI_Win_flush(1, win);
    else MPI_Win_flush_all(win);
}

int main(int argc, char **argv)
{
    int rank, seen;
    MPI_Win win;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_create(mem, sizeof mem, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_lock_all(0, win);
    for (int round = 1; round <= ROUNDS; round++) {
        if (rank == 0) {
            update(round, win);
            MPI_Send(NULL, 0, MPI_BYTE, 2, 0, MPI_COMM_WORLD);
            MPI_Recv(NULL, 0, MPI_BYTE, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else if (rank == 2) {
            MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Get(&seen, 1, MPI_INT, 1, LONG, 1, MPI_INT, win);
            MPI_Win_flush(1, win);
            CHECK(seen == round, "round %d found %d", round, seen);
            MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        }
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    return MPI_Finalize();
}
