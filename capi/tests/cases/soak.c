// ranks: 2 5
// Usage: soak [SECONDS [SEED [THREADS]]]
// Each thread mixes messages, collectives and one-sided accesses, and checks every byte. All ranks
// draw the same plan from the seed. With SECONDS it also checks for growth, and says what it did.
#include "check.h"
#include <dirent.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>

enum { MOST = 1 << 19, BURST = 6, MAX_RANKS = 16, MAX_THREADS = 4, UNTOUCHED = 0xee };
enum { PHASES = 4, SHORT_ROUNDS = 12 };
/* What may still come late: a new peak of the heap, and the descriptors of a rank's first sleep. */
enum { GROWTH_MIB = 16, LATE_DESCRIPTORS = 2 };

typedef unsigned char byte;

typedef struct {
    uint64_t plan;
    long rounds;
    MPI_Comm comm;
    MPI_Win windows[2];
    byte *memory[2];
    byte *out, *in;
} Worker;

/* `len` bytes, in blocks with gaps between them. */
typedef struct {
    int len, block, gap, count;
    MPI_Datatype type;
} Layout;

static int rank, size;
static double phase_seconds;

static uint64_t mix(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

static int draw(Worker *w, int below)
{
    return (int)(mix(w->plan += UINT64_C(0x9e3779b97f4a7c15)) % (uint64_t)below);
}

/* Each power of two up to `most` is about as likely. */
static int draw_len(Worker *w, int most)
{
    return draw(w, (most >> draw(w, 32 - __builtin_clz(most))) + 1);
}

static Layout draw_layout(Worker *w, int len)
{
    Layout layout = {len, 1 + draw_len(w, 256), 0, len, MPI_BYTE};

    if (draw(w, 2)) {
        int lengths[2] = {1, len % layout.block};
        MPI_Datatype parts[2] = {MPI_DATATYPE_NULL, MPI_BYTE};

        layout.gap = 1 + draw(w, layout.block);
        MPI_Aint starts[2] = {0, (MPI_Aint)(len / layout.block) * (layout.block + layout.gap)};
        MPI_Type_vector(len / layout.block, layout.block, layout.block + layout.gap, MPI_BYTE, parts);
        MPI_Type_create_struct(2, lengths, starts, parts, &layout.type);
        MPI_Type_commit(&layout.type);
        MPI_Type_free(parts);
        layout.count = 1;
    }
    return layout;
}

static void drop(Layout *layout)
{
    if (layout->type != MPI_BYTE)
        MPI_Type_free(&layout->type);
}

/* Walks a layout and one byte past it. Data depends on `key`, and all else is untouched. */
#define WALK(layout, key, visit)                                                       \
    for (int i = 0, at = 0, phase = 0, last = 0; !last; at++) {                        \
        last = i == (layout).len;                                                      \
        const int is_data = phase < (layout).block && !last;                           \
        const byte want = is_data ? (byte)((key) + i * 7 + (i >> 8) * 13) : UNTOUCHED; \
        visit;                                                                         \
        i += is_data;                                                                  \
        phase = phase + 1 == (layout).block + (layout).gap ? 0 : phase + 1;            \
    }

static void fill(byte *buffer, Layout layout, int key)
{
    WALK(layout, key, buffer[at] = want)
}

static void clear(byte *buffer, Layout layout)
{
    memset(buffer, UNTOUCHED, 2 * (size_t)layout.len + 1);
}

static void verify(const Worker *w, const char *what, const byte *buffer, Layout layout, int key)
{
    WALK(layout, key,
         CHECK(buffer[at] == want, "round %ld, %s of %d bytes: byte %d is %d, not %d", w->rounds,
               what, layout.len, at, buffer[at], want))
}

static byte *slot(byte *buffer, int index)
{
    return buffer + (size_t)index * (2 * MOST + 1);
}

/* A burst to one rank and from another. Wildcards must keep its order. */
static void messages(Worker *w)
{
    const int shift = draw(w, size), to = (rank + shift) % size, from = (rank + size - shift) % size;
    const int count = 1 + draw(w, BURST), key = draw(w, 256), probing = !draw(w, 3);
    Layout sent[BURST], got[BURST];
    MPI_Request sends[BURST], receives[BURST];
    MPI_Status statuses[BURST];

    for (int i = 0; i < count; i++) {
        const int len = draw_len(w, MOST);

        sent[i] = draw_layout(w, len), got[i] = draw_layout(w, len);
        fill(slot(w->out, i), sent[i], key + rank + i);
        clear(slot(w->in, i), got[i]);
        (draw(w, 4) ? MPI_Isend : MPI_Issend)(slot(w->out, i), sent[i].count, sent[i].type, to, i,
                                              w->comm, &sends[i]);
    }
    for (int i = 0; i < count; i++) {
        const int source = draw(w, 2) ? from : MPI_ANY_SOURCE, tag = draw(w, 2) ? i : MPI_ANY_TAG;
        MPI_Message message;

        if (probing) {
            MPI_Mprobe(source, tag, w->comm, &message, MPI_STATUS_IGNORE);
            MPI_Imrecv(slot(w->in, i), got[i].count, got[i].type, &message, &receives[i]);
        } else {
            MPI_Irecv(slot(w->in, i), got[i].count, got[i].type, source, tag, w->comm, &receives[i]);
        }
    }
    for (int done = 0, testing = draw(w, 2); !done; done |= !testing)
        testing ? MPI_Testall(count, receives, &done, statuses) : MPI_Waitall(count, receives, statuses);
    MPI_Waitall(count, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++) {
        EQUAL(statuses[i].MPI_SOURCE, from);
        EQUAL(statuses[i].MPI_TAG, i);
        verify(w, "message", slot(w->in, i), got[i], key + from + i);
        drop(&sent[i]), drop(&got[i]);
    }
    /* Or a wildcard could take a message of the next burst. */
    MPI_Barrier(w->comm);
}

/* EITHER(Bcast, Ibcast, ...): the blocking or the nonblocking form. */
#define EITHER(name, iname, ...)                       \
    do {                                               \
        MPI_Request request = MPI_REQUEST_NULL;        \
        if (draw(w, 2))                                \
            MPI_##name(__VA_ARGS__);                   \
        else                                           \
            MPI_##iname(__VA_ARGS__, &request);        \
        MPI_Wait(&request, MPI_STATUS_IGNORE);         \
    } while (0)

static void broadcast(Worker *w)
{
    const int root = draw(w, size), len = draw_len(w, MOST), key = draw(w, 256);
    Layout layouts[2] = {draw_layout(w, len), draw_layout(w, len)}, own = layouts[rank % 2];

    rank == root ? fill(w->in, own, key) : clear(w->in, own);
    EITHER(Bcast, Ibcast, w->in, own.count, own.type, root, w->comm);
    verify(w, "broadcast", w->in, own, key);
    drop(&layouts[0]), drop(&layouts[1]);
}

static void all_to_all(Worker *w)
{
    const int len = draw_len(w, MOST / MAX_RANKS), key = draw(w, 256);
    const Layout block = {len, 1, 0, len, MPI_BYTE};

    for (int other = 0; other < size; other++)
        fill(w->out + other * len, block, key + rank * MAX_RANKS + other);
    w->in[size * len] = UNTOUCHED;
    EITHER(Alltoall, Ialltoall, w->out, len, MPI_BYTE, w->in, len, MPI_BYTE, w->comm);
    for (int other = size - 1; other >= 0; other--) {
        verify(w, "all-to-all", w->in + other * len, block, key + other * MAX_RANKS + rank);
        w->in[other * len] = UNTOUCHED;
    }
}

/* An allreduce or a scan, now and then on a new communicator. */
static void reduction(Worker *w)
{
    const int count = draw_len(w, MOST / sizeof(int)), key = draw(w, 1000), scanning = draw(w, 2);
    const int colours = draw(w, 4) ? 0 : 1 + draw(w, 3);
    int *own = (int *)w->out, *sums = (int *)w->in, place, members;
    MPI_Comm comm = w->comm;

    if (colours)
        MPI_Comm_split(w->comm, rank % colours, -rank, &comm);
    MPI_Comm_rank(comm, &place);
    MPI_Comm_size(comm, &members);
    for (int i = 0; i < count; i++)
        own[i] = key + i + place;
    if (scanning)
        EITHER(Scan, Iscan, own, sums, count, MPI_INT, MPI_SUM, comm);
    else
        EITHER(Allreduce, Iallreduce, own, sums, count, MPI_INT, MPI_SUM, comm);
    const int terms = scanning ? place + 1 : members;
    for (int i = 0; i < count; i++)
        EQUAL(sums[i], (key + i) * terms + terms * (terms - 1) / 2);
    if (colours)
        MPI_Comm_free(&comm);
}

/* Writes another rank's window and reads that back. */
static void one_sided(Worker *w)
{
    const int shift = draw(w, size), to = (rank + shift) % size, from = (rank + size - shift) % size;
    const int which = draw(w, 2), len = draw_len(w, MOST), key = draw(w, 256), locking = draw(w, 2);
    Layout origin = draw_layout(w, len), target = draw_layout(w, len);
    MPI_Win win = w->windows[which];

    fill(w->out, origin, key + rank);
    clear(w->in, origin), clear(w->memory[which], target);
    MPI_Win_fence(locking ? MPI_MODE_NOSUCCEED : 0, win);
    if (locking)
        MPI_Win_lock(draw(w, 2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, to, 0, win);
    if (draw(w, 3))
        MPI_Put(w->out, origin.count, origin.type, to, 0, target.count, target.type, win);
    else
        MPI_Accumulate(w->out, origin.count, origin.type, to, 0, target.count, target.type,
                       MPI_REPLACE, win);
    locking ? MPI_Win_flush(to, win) : MPI_Win_fence(0, win);
    MPI_Get(w->in, origin.count, origin.type, to, 0, target.count, target.type, win);
    if (locking)
        MPI_Win_unlock(to, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    verify(w, "get", w->in, origin, key + rank);
    verify(w, "put", w->memory[which], target, key + from);
    drop(&origin), drop(&target);
}

static void *work(void *worker)
{
    void (*const kinds[])(Worker *) = {messages, messages, broadcast, all_to_all, reduction, one_sided};
    const double end = MPI_Wtime() + phase_seconds;
    Worker *w = worker;

    for (int more = 1; more; MPI_Bcast(&more, 1, MPI_INT, 0, w->comm)) {
        for (int i = 0; i < SHORT_ROUNDS; i++, w->rounds++)
            kinds[draw(w, sizeof kinds / sizeof *kinds)](w);
        more = MPI_Wtime() < end;
    }
    return NULL;
}

static void hire(Worker *w, uint64_t seed)
{
    *w = (Worker){.plan = mix(seed)};
    w->out = malloc(BURST * (2 * MOST + 1));
    w->memory[0] = malloc(2 * MOST + 1);
    MPI_Alloc_mem(BURST * (2 * MOST + 1), MPI_INFO_NULL, &w->in);
    MPI_Comm_dup(MPI_COMM_WORLD, &w->comm);
    MPI_Win_create(w->memory[0], 2 * MOST + 1, 1, MPI_INFO_NULL, w->comm, &w->windows[0]);
    MPI_Win_allocate(2 * MOST + 1, 1, MPI_INFO_NULL, w->comm, &w->memory[1], &w->windows[1]);
}

static void dismiss(Worker *w)
{
    MPI_Win_free(&w->windows[0]);
    MPI_Win_free(&w->windows[1]);
    MPI_Comm_free(&w->comm);
    MPI_Free_mem(w->in);
    free(w->memory[0]);
    free(w->out);
}

static long descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    long count = 0;

    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* Shared pages are left out: they are bounded, and count only once this rank has touched them. */
static long private_kib(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    long kib = -1;

    while (fgets(line, sizeof line, status))
        sscanf(line, "RssAnon: %ld", &kib);
    fclose(status);
    CHECK(kib >= 0, "the kernel does not give RssAnon");
    return kib;
}

int main(int argc, char **argv)
{
    const uint64_t seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
    const int count = argc > 3 ? atoi(argv[3]) : 2;
    Worker workers[MAX_THREADS];
    pthread_t threads[MAX_THREADS];
    long growth[2] = {0, 0};
    int provided;

    phase_seconds = argc > 1 ? atof(argv[1]) / PHASES : 0;
    MPI_Init_thread(&argc, &argv, count > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(size <= MAX_RANKS && count >= 1 && count <= MAX_THREADS, "too many ranks or threads");
    for (int i = 0; i < count; i++)
        hire(&workers[i], seed * MAX_THREADS + i);
    /* Links are made on first use, which is not growth. */
    for (int shift = 1; shift < size; shift++)
        MPI_Sendrecv(NULL, 0, MPI_BYTE, (rank + shift) % size, 0, NULL, 0, MPI_BYTE,
                     (rank + size - shift) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int phase = 0; phase < PHASES; phase++) {
        if (phase == PHASES / 2)
            growth[0] = -private_kib(), growth[1] = -descriptors();
        for (int i = 1; i < count; i++)
            EQUAL(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
        work(&workers[0]);
        for (int i = 1; i < count; i++)
            pthread_join(threads[i], NULL);
    }
    growth[0] += private_kib(), growth[1] += descriptors();
    MPI_Allreduce(MPI_IN_PLACE, growth, 2, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
    if (phase_seconds > 0 && rank == 0) {
        printf("%d ranks, %d threads, seed %llu: %ld rounds; the second half added at most %ld KiB "
               "and %ld descriptors\n",
               size, count, (unsigned long long)seed, workers[0].rounds, growth[0], growth[1]);
        CHECK(growth[0] < GROWTH_MIB << 10 && growth[1] <= LATE_DESCRIPTORS, "a rank keeps growing");
    }
    for (int i = 0; i < count; i++)
        dismiss(&workers[i]);
    MPI_Finalize();
    return 0;
}
