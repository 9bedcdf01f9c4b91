// ranks: 2
// With WEFT_PROGRESS_THREAD=1, passive-target accesses complete while the target makes no call.
#include "check.h"
#include <time.h>

enum { LEN = 1 << 16 };

static int mem[LEN], values[LEN];

int main(int argc, char **argv)
{
    int rank, one = 1;
    MPI_Win win;

    setenv("WEFT_PROGRESS_THREAD", "1", 1);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_create(mem, sizeof mem, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    if (rank == 0) {
        for (int i = 0; i < LEN; i++)
            values[i] = i;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        MPI_Put(values, LEN, MPI_INT, 1, 0, LEN, MPI_INT, win);
        MPI_Win_flush(1, win);
        MPI_Accumulate(&one, 1, MPI_INT, 1, 0, 1, MPI_INT, MPI_SUM, win);
        MPI_Win_unlock(1, win);
    } else {
        time_t deadline = time(NULL) + 60;
        while (!__atomic_load_n(mem, __ATOMIC_ACQUIRE))
            CHECK(time(NULL) < deadline, "nothing came while the target computed");
        for (int i = 1; i < LEN; i++)
            EQUAL(mem[i], i);
    }
    MPI_Win_free(&win);
    MPI_Finalize();
    return 0;
}
