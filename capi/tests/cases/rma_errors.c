// ranks: 1 2
// Accesses outside a window or an epoch fail, say where, and touch nothing. A window that one rank
// cannot make fails on all.
#include "check.h"
#include <string.h>

enum { LEN = 5000 };

static int rank, size, peer, mem[LEN], ones[LEN];

static void mentions(int class, const char *words)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;

    MPI_Error_string(class, text, &length);
    CHECK(strstr(text, words), "\"%s\" is not in: %.400s", words, text);
}

static void fixed(void)
{
    double real = 0;
    MPI_Group self;
    MPI_Win win;

    MPI_Win_create(mem, 40, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Comm_group(MPI_COMM_SELF, &self);
    FAILS(MPI_Put(ones, 1, MPI_INT, peer, 3, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    mentions(MPI_ERR_RMA_SYNC, "offset 12");
    mentions(MPI_ERR_RMA_SYNC, "40 bytes");
    FAILS(MPI_Win_unlock(peer, win), MPI_ERR_RMA_SYNC);
    FAILS(MPI_Win_flush(peer, win), MPI_ERR_RMA_SYNC);
    FAILS(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    FAILS(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    FAILS(MPI_Win_lock(-1, peer, 0, win), MPI_ERR_LOCKTYPE);
    FAILS(MPI_Win_fence(1, win), MPI_ERR_ASSERT);
    FAILS(MPI_Win_attach(win, ones, 4), MPI_ERR_RMA_FLAVOR);

    MPI_Win_lock(MPI_LOCK_SHARED, MPI_PROC_NULL, 0, win);
    FAILS(MPI_Win_flush_all(win), MPI_SUCCESS);
    MPI_Win_unlock(MPI_PROC_NULL, win);
    MPI_Win_fence(0, win);
    FAILS(MPI_Put(ones, 1, MPI_INT, peer, 10, 1, MPI_INT, win), MPI_ERR_RMA_RANGE);

    FAILS(MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, win), MPI_SUCCESS);
    FAILS(MPI_Accumulate(ones, 1, MPI_INT, peer, 0, 1, MPI_INT, MPI_NO_OP, win), MPI_ERR_OP);
    FAILS(MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, win), MPI_ERR_RMA_SYNC);
    FAILS(MPI_Win_start(self, 0, win), MPI_ERR_RMA_SYNC);
    FAILS(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    FAILS(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    FAILS(MPI_Put(ones, 2, MPI_INT, peer, 9, 2, MPI_INT, win), MPI_ERR_RMA_RANGE);
    mentions(MPI_ERR_RMA_RANGE, "offset 36");
    mentions(MPI_ERR_RMA_RANGE, "40 bytes");
    FAILS(MPI_Get(ones, 1, MPI_INT, peer, -1, 1, MPI_INT, win), MPI_ERR_RMA_RANGE);
    FAILS(MPI_Fetch_and_op(ones, ones + 1, MPI_INT, peer, (MPI_Aint)1 << 62, MPI_SUM, win),
          MPI_ERR_RMA_RANGE);
    FAILS(MPI_Put(ones, 1, MPI_INT, size, 0, 1, MPI_INT, win), MPI_ERR_RANK);
    FAILS(MPI_Put(ones, 2, MPI_INT, peer, 0, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    FAILS(MPI_Accumulate(ones, 1, MPI_FLOAT, peer, 0, 1, MPI_INT, MPI_SUM, win), MPI_ERR_TYPE);
    FAILS(MPI_Accumulate(ones, 1, MPI_FLOAT, peer, 0, 1, MPI_FLOAT, MPI_BOR, win), MPI_ERR_OP);
    FAILS(MPI_Compare_and_swap(&real, &real, &real, MPI_DOUBLE, peer, 0, win), MPI_ERR_TYPE);
    FAILS(MPI_Put(NULL, 1, MPI_INT, MPI_PROC_NULL, 99, 1, MPI_INT, win), MPI_SUCCESS);
    FAILS(MPI_Win_unlock(peer, win), MPI_SUCCESS);
    FAILS(MPI_Win_free(&win), MPI_SUCCESS);
    MPI_Group_free(&self);
}

static void dynamic(void)
{
    MPI_Aint own, base;
    MPI_Datatype evens;
    MPI_Win win;
    int code, got;

    MPI_Type_vector(LEN / 2, 1, 2, MPI_INT, &evens);
    MPI_Type_commit(&evens);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_attach(win, mem, sizeof mem - 8);
    FAILS(MPI_Win_attach(win, mem + 1, 4), MPI_ERR_RMA_ATTACH);
    MPI_Get_address(mem, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, peer, 0, &base, 1, MPI_AINT, peer, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);

    MPI_Win_lock_all(0, win);
    FAILS(MPI_Put(ones, LEN, MPI_INT, peer, base, LEN, MPI_INT, win), MPI_ERR_RMA_RANGE);
    mentions(MPI_ERR_RMA_RANGE, "19992 bytes");
    FAILS(MPI_Accumulate(ones, LEN / 2, MPI_INT, peer, base, 1, evens, MPI_SUM, win),
          MPI_ERR_RMA_RANGE);
    FAILS(MPI_Get(&got, 1, MPI_INT, peer, base, 1, MPI_INT, win), MPI_SUCCESS);
    FAILS(MPI_Win_flush(peer, win), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_detach(win, mem);
    MPI_Barrier(MPI_COMM_WORLD);
    code = MPI_Put(ones, 1, MPI_INT, peer, base, 1, MPI_INT, win);
    FAILS(code ? code : MPI_Win_flush(peer, win), MPI_ERR_RMA_RANGE);
    FAILS(MPI_Win_unlock_all(win), MPI_SUCCESS);
    FAILS(MPI_Win_free(&win), MPI_SUCCESS);
    MPI_Type_free(&evens);
}

int main(int argc, char **argv)
{
    MPI_Win win;
    void *base;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    peer = size - 1 - rank;
    for (int i = 0; i < LEN; i++)
        ones[i] = 1;
    fixed();
    dynamic();
    for (int i = 0; i < LEN; i++)
        EQUAL(mem[i], 0);

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_Win_create(mem, peer ? 4 : -4, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_SIZE);
    FAILS(MPI_Win_create(mem, 4, rank, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_DISP);
    FAILS(MPI_Win_allocate(peer ? 4 : (MPI_Aint)1 << 60, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base,
                           &win), MPI_ERR_NO_MEM);
    MPI_Finalize();
    return 0;
}
