// ranks: 2
// memory: 3G
// Accesses past 4 GiB into a window of which little is ever touched, and one get of over 2 GiB.
#include "check.h"
#include <string.h>
#include <sys/mman.h>

#define GIB ((MPI_Aint)1 << 30)

int main(int argc, char **argv)
{
    const MPI_Aint start = 2 * GIB + 5, len = 2 * GIB + 3, far = start + len - 3;
    int rank;
    MPI_Win win;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Aint size = rank ? start + len : len + 1;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(memory != MAP_FAILED, "out of memory");
    madvise(memory, size, MADV_HUGEPAGE);
    MPI_Win_create(memory, rank ? size : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        EQUAL(MPI_Put("a", 1, MPI_BYTE, 1, start, 1, MPI_BYTE, win), 0);
        EQUAL(MPI_Accumulate("xyz", 3, MPI_BYTE, 1, far, 3, MPI_BYTE, MPI_BOR, win), 0);
        FAILS(MPI_Put("xyz", 4, MPI_BYTE, 1, far, 4, MPI_BYTE, win), MPI_ERR_RMA_RANGE);
        MPI_Win_flush(1, win);
        memory[GIB] = memory[len] = '!';
        EQUAL(MPI_Get_c(memory, len, MPI_BYTE, 1, start, len, MPI_BYTE, win), 0);
        EQUAL(MPI_Win_unlock(1, win), 0);
        CHECK(memory[0] == 'a' && memory[GIB] == 0, "the get's start or middle is wrong");
        CHECK(!memcmp(memory + len - 4, "\0xyz!", 5), "the get's end is wrong");
    }
    MPI_Win_free(&win);
    MPI_Finalize();
    return 0;
}
