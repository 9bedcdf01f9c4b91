// ranks: 1 3
// Seeded random accesses agree with a model, on every flavour of window, in every kind of epoch,
// with derived types on both sides and with each way to accumulate. Every rank has a lane of its
// own in each window, and accumulates in a row are not flushed, so their order counts too.
#include "check.h"
#include <string.h>

enum { ROUNDS = 16, BURST = 4, MOST = 4500, LANE = 3 * MOST + 64, RANKS = 3 };
enum flavour { CREATE, CREATE_MAPPED, ALLOCATE, ATOMICS, DYNAMIC, FLAVOURS };
enum sync { FENCE, LOCK, LOCK_ALL, POST_START, SYNCS };
enum call { PUT, GET, ACCUMULATE, GET_ACCUMULATE, SWAP, CALLS };

static int rank, size, model[RANKS][LANE];
static unsigned long long seed;

static int below(int limit)
{
    seed = seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (seed >> 33) % limit;
}

/* A type of n ints, and where each lies. */
static MPI_Datatype layout(int n, int *at)
{
    MPI_Datatype type;
    int kind = below(4);

    for (int i = 0; i < n; i++)
        at[i] = kind == 0 ? i : kind == 1 ? 2 * i : 3 * (kind == 2 ? i : n - 1 - i) + below(3);
    if (kind < 2)
        MPI_Type_vector(n, 1, kind + 1, MPI_INT, &type);
    else
        MPI_Type_create_indexed_block(n, 1, at, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static struct access {
    int n, fetches, origin[LANE], result[LANE], result_at[MOST], expected[MOST], compare;
    MPI_Request request;
} accesses[BURST];

static void issue(struct access *a, enum call call, int to, MPI_Aint lane, int unit, int passive,
                  MPI_Win win)
{
    static int origin_at[MOST], target_at[MOST];
    const MPI_Op ops[] = {MPI_SUM, MPI_BXOR, MPI_MAX, MPI_REPLACE, MPI_NO_OP};
    int n = call == SWAP ? 1 : below(below(3) ? 40 : MOST), shift = below(64);
    int op = call == PUT ? 3 : call == GET ? 4 : below(call == ACCUMULATE ? 4 : 5);
    MPI_Datatype o = layout(n, origin_at), r = layout(n, a->result_at), t = layout(n, target_at);
    MPI_Aint at = lane + shift * unit;
    MPI_Request *request = passive && below(2) ? &a->request : NULL;

    if (call == SWAP) {
        origin_at[0] = a->result_at[0] = target_at[0] = 0;
        a->compare = model[to][shift] + below(2);
        op = a->compare == model[to][shift] ? 3 : 4;
    }
    a->n = n;
    a->fetches = call != PUT && call != ACCUMULATE;
    for (int i = 0; i < n; i++) {
        int *cell = &model[to][shift + target_at[i]], value = a->origin[origin_at[i]] = below(9999);
        int results[] = {*cell + value, *cell ^ value, *cell > value ? *cell : value, value, *cell};
        a->expected[i] = *cell;
        a->result[a->result_at[i]] = -1;
        *cell = results[op];
    }
    if (call == SWAP)
        MPI_Compare_and_swap(a->origin, &a->compare, a->result, MPI_INT, to, at, win);
    else if (call == PUT && request)
        MPI_Rput(a->origin, 1, o, to, at, 1, t, win, request);
    else if (call == PUT)
        MPI_Put_c(a->origin, 1, o, to, at, 1, t, win);
    else if (call == GET && request)
        MPI_Rget(a->result, 1, r, to, at, 1, t, win, request);
    else if (call == GET)
        MPI_Get(a->result, 1, r, to, at, 1, t, win);
    else if (call == ACCUMULATE && request)
        MPI_Raccumulate(a->origin, 1, o, to, at, 1, t, ops[op], win, request);
    else if (call == ACCUMULATE)
        MPI_Accumulate(a->origin, 1, o, to, at, 1, t, ops[op], win);
    else if (request)
        MPI_Rget_accumulate(a->origin, 1, o, a->result, 1, r, to, at, 1, t, ops[op], win, request);
    else
        MPI_Get_accumulate(a->origin, 1, o, a->result, 1, r, to, at, 1, t, ops[op], win);
    MPI_Type_free(&o);
    MPI_Type_free(&r);
    MPI_Type_free(&t);
}

static void verify(struct access *a, enum flavour flavour)
{
    for (int i = 0; a->fetches && i < a->n; i++)
        CHECK(a->result[a->result_at[i]] == a->expected[i], "flavour %d: element %d of %d is %d",
              flavour, i, a->n, a->result[a->result_at[i]]);
}

static void run_epoch(MPI_Win win, enum flavour flavour, enum sync sync, const MPI_Aint *lanes)
{
    int to = below(size), passive = sync == LOCK || sync == LOCK_ALL;
    enum call first = below(CALLS);
    int count = first < ACCUMULATE ? 1 : BURST;
    MPI_Group all;

    MPI_Win_get_group(win, &all);
    if (sync == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    } else if (sync == LOCK) {
        MPI_Win_lock(below(2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, to, 0, win);
    } else if (sync == LOCK_ALL) {
        MPI_Win_lock_all(0, win);
    } else {
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_post(all, 0, win);
        MPI_Win_start(all, 0, win);
    }
    for (int i = 0; i < count; i++) {
        accesses[i].request = MPI_REQUEST_NULL;
        issue(&accesses[i], i ? ACCUMULATE + below(3) : (int)first, to, lanes[to],
              flavour == DYNAMIC ? sizeof(int) : 1, passive, win);
    }
    for (int i = 0; i < count; i++) {
        if (accesses[i].request != MPI_REQUEST_NULL) {
            MPI_Wait(&accesses[i].request, MPI_STATUS_IGNORE);
            verify(&accesses[i], flavour);
        }
    }
    if (sync == FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    } else if (sync == LOCK) {
        MPI_Win_unlock(to, win);
    } else if (sync == LOCK_ALL) {
        MPI_Win_unlock_all(win);
    } else {
        MPI_Win_complete(win);
        MPI_Win_wait(win);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int i = 0; i < count; i++)
        verify(&accesses[i], flavour);
    MPI_Group_free(&all);
}

static void exercise(enum flavour flavour)
{
    static int own[RANKS * LANE], expected[RANKS][LANE];
    MPI_Aint lanes[RANKS], base = 0;
    int *mem = own;
    MPI_Comm comm;
    MPI_Info info;
    MPI_Win win;

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Info_create(&info);
    if (flavour == ATOMICS)
        MPI_Info_set(info, "weft_accumulate", "atomics");
    if (flavour == CREATE_MAPPED)
        MPI_Alloc_mem(sizeof own, info, &mem);
    if (flavour == DYNAMIC) {
        MPI_Win_create_dynamic(info, comm, &win);
        MPI_Win_attach(win, own, 1000);
        MPI_Win_attach(win, (char *)own + 1000, sizeof own - 1000);
        MPI_Get_address(own, &base);
    } else if (flavour <= CREATE_MAPPED) {
        MPI_Win_create(mem, sizeof own, sizeof(int), info, comm, &win);
    } else {
        MPI_Win_allocate(sizeof own, sizeof(int), info, comm, &mem, &win);
    }
    MPI_Info_free(&info);
    MPI_Comm_free(&comm);
    memset(mem, 0, sizeof own);
    memset(model, 0, sizeof model);
    MPI_Allgather(&base, 1, MPI_AINT, lanes, 1, MPI_AINT, MPI_COMM_WORLD);
    for (int r = 0; r < size; r++)
        lanes[r] += rank * LANE * (flavour == DYNAMIC ? sizeof(int) : 1);

    for (int round = 0; round < ROUNDS; round++)
        run_epoch(win, flavour, round % SYNCS, lanes);
    MPI_Alltoall(model, LANE, MPI_INT, expected, LANE, MPI_INT, MPI_COMM_WORLD);
    CHECK(!memcmp(mem, expected, size * sizeof expected[0]), "flavour %d differs", flavour);
    MPI_Win_free(&win);
    if (flavour == CREATE_MAPPED)
        MPI_Free_mem(mem);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    seed = (argc > 1 ? atoi(argv[1]) : 1) * 1000 + rank;
    for (int flavour = 0; flavour < FLAVOURS; flavour++)
        exercise(flavour);
    MPI_Finalize();
    return 0;
}
