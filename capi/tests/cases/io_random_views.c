// ranks: 1 2 3 4 5
// Seeded random views, hints and buffers, written in every form, give the bytes of a naive serial
// writer and leave the holes alone. Reading gives the data back, up to the end of the file.
// Arguments: "deny" forbids io_uring, and a number after it is that of the seeds.
#include "io.h"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { SEEDS = 16, PIECES = 60, MOST = 1 << 17, OLD = 0xee, FORMS = 4 };

static unsigned state;
static unsigned char model[MOST], found[MOST], data[2 * MOST], got[2 * MOST];
/* The offset in the file of each byte of a rank's view. */
static int offsets[MOST];

static int pick(int below)
{
    state = state * 1664525u + 1013904223u;
    return (state >> 8) % below;
}

static unsigned char value(int seed, int owner, int i)
{
    return (unsigned char)((seed + owner * 41 + i * 7 + i / 251) % 200);
}

static void set_number(MPI_Info info, const char *key, int number)
{
    char text[16];

    snprintf(text, sizeof text, "%d", number);
    MPI_Info_set(info, key, text);
}

static MPI_Info random_hints(void)
{
    MPI_Info info;

    MPI_Info_create(&info);
    if (pick(4)) {
        set_number(info, "striping_unit", 24 + pick(300));
        set_number(info, "cb_buffer_size", 1 + pick(8000));
        set_number(info, "cb_nodes", 1 + pick(5));
        set_number(info, "ind_rd_buffer_size", 1 + pick(500));
    }
    if (pick(2)) {
        MPI_Info_set(info, "romio_cb_write", "enable");
        MPI_Info_set(info, "romio_cb_read", "enable");
    }
    return info;
}

static void move(MPI_File file, int writing, int form, int skip, void *buffer, int count,
                 MPI_Datatype type, MPI_Status *status)
{
    MPI_Request request;

    if (form == 0 && writing)
        MPI_File_write_at_all(file, skip, buffer, count, type, status);
    else if (form == 0)
        MPI_File_read_at_all(file, skip, buffer, count, type, status);
    else if (form == 1 && writing)
        MPI_File_write_at(file, skip, buffer, count, type, status);
    else if (form == 1)
        MPI_File_read_at(file, skip, buffer, count, type, status);
    else
        MPI_File_seek(file, skip, MPI_SEEK_SET);
    if (form == 2) {
        if (writing)
            MPI_File_iwrite_all(file, buffer, count, type, &request);
        else
            MPI_File_iread_all(file, buffer, count, type, &request);
        MPI_Wait(&request, status);
    } else if (form == 3 && writing) {
        MPI_File_write_all_begin(file, buffer, count, type);
        MPI_File_write_all_end(file, buffer, status);
    } else if (form == 3) {
        MPI_File_read_all_begin(file, buffer, count, type);
        MPI_File_read_all_end(file, buffer, status);
    }
}

static void trial(int seed)
{
    state = seed * 7919u + size;
    int pieces = 1 + pick(PIECES), longest = 1 + pick(pick(2) ? 6 : 90), tiles = 1 + pick(20);
    int header = pick(100), spread = 1 + pick(2), owners[PIECES], starts[PIECES + 1] = {0};
    int old = pick(2) * pick(MOST / 16), end = old, skip = 0, count = 0;
    /* Not what the standard allows, but programs do it. */
    int backwards = pick(8) == 0;
    MPI_Datatype blocks, view = MPI_DATATYPE_NULL, memory;
    MPI_Info info = random_hints();
    MPI_Status status;

    for (int p = 0; p < pieces; p++) {
        owners[p] = pick(size + seed % 2);
        starts[p + 1] = starts[p] + pick(longest + 1);
    }
    int extent = starts[pieces];
    memset(model, 0, sizeof model);
    memset(model, OLD, old);
    /* This rank comes last, so that `offsets` ends up as its own. */
    unsigned common = state;
    for (int turn = 1; turn <= size; turn++) {
        int owner = (rank + turn) % size, lengths[PIECES], places[PIECES], n = 0, total = 0;
        for (int i = 0; i < pieces; i++) {
            int p = backwards ? pieces - 1 - i : i;
            if (owners[p] == owner)
                places[n] = starts[p], lengths[n++] = starts[p + 1] - starts[p];
        }
        for (int t = 0; t < tiles; t++)
            for (int b = 0; b < n; b++)
                for (int i = 0; i < lengths[b]; i++)
                    offsets[total++] = header + t * extent + places[b] + i;
        state = common + owner * 977u;
        skip = pick(2) * pick(total / 3 + 1);
        count = pick(8) ? total - skip - pick(2) * pick(total / 3 + 1) : 0;
        for (int i = 0; i < count; i++) {
            model[offsets[skip + i]] = value(seed, owner, i);
            end = offsets[skip + i] < end ? end : offsets[skip + i] + 1;
        }
        if (owner == rank) {
            MPI_Type_indexed(n, lengths, places, MPI_BYTE, &blocks);
            MPI_Type_create_resized(blocks, 0, extent, &view);
        }
    }
    MPI_Type_commit(&view);
    MPI_Type_create_resized(MPI_BYTE, 0, spread, &memory);
    MPI_Type_commit(&memory);
    for (int i = 0; i < count; i++)
        data[i * spread] = value(seed, rank, i);

    MPI_File file = scratch_file(info);
    memset(found, OLD, old);
    MPI_File_write_at_all(file, 0, found, rank == 0 ? old : 0, MPI_BYTE, IGNORE);
    MPI_File_set_view(file, header, MPI_BYTE, view, "native", MPI_INFO_NULL);
    move(file, 1, seed / 2 % FORMS, skip, data, count, memory, &status);
    EQUAL(count_of(&status, memory), count);
    MPI_Barrier(MPI_COMM_WORLD);
    EQUAL(slurp(found, MOST), end);
    for (int i = 0; i < end; i++)
        CHECK(found[i] == model[i], "seed %d: byte %d is %d, not %d", seed, i, found[i], model[i]);

    /* The second time, the file ends early. */
    for (int cut = 0; cut < 2; cut++, end = end * 2 / 3) {
        int there = 0;
        while (there < count && offsets[skip + there] < end)
            there++;
        MPI_File_set_size(file, end);
        memset(got, OLD, count * spread);
        move(file, 0, (seed / 3 + cut) % FORMS, skip, got, count, memory, &status);
        EQUAL(count_of(&status, memory), there);
        for (int i = 0; i < count * spread; i++)
            CHECK(got[i] == (i % spread || i / spread >= there ? OLD : data[i]),
                  "seed %d: byte %d was read as %d", seed, i, got[i]);
    }
    MPI_File_close(&file);
    MPI_Type_free(&blocks);
    MPI_Type_free(&view);
    MPI_Type_free(&memory);
    MPI_Info_free(&info);
}

static void deny_io_uring(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {4, code};

    EQUAL(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    EQUAL(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
    CHECK(syscall(SYS_io_uring_setup, 0, NULL) == -1 && errno == EACCES, "io_uring is allowed");
}

int main(int argc, char **argv)
{
    setenv("WEFT_UNORDERED_VIEWS", "on", 1);
    start(&argc, &argv);
    if (argc > 1 && strcmp(argv[1], "deny") == 0)
        deny_io_uring();
    for (int seed = 0; seed < (argc > 2 ? atoi(argv[2]) : SEEDS); seed++)
        trial(seed);
    MPI_Finalize();
    return 0;
}
