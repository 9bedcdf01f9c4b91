// ranks: 1
// MPI_Alloc_mem holds few descriptors, gives pages back, and survives forks and limits.
#include "check.h"
#include <dirent.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20, SMALL = 6000, MANY = 5000 };

static char *allocate(MPI_Aint bytes)
{
    char *memory;

    EQUAL(MPI_Alloc_mem(bytes, MPI_INFO_NULL, &memory), MPI_SUCCESS);
    return memory;
}

/* Counts the arenas' descriptors, and the bytes that the kernel holds for them. */
static int arenas(long *bytes)
{
    DIR *directory = opendir("/proc/self/fd");
    int count = 0;

    *bytes = 0;
    for (struct dirent *entry; (entry = readdir(directory));) {
        char target[64] = "";
        struct stat file;

        if (readlinkat(dirfd(directory), entry->d_name, target, 63) > 0
            && strstr(target, "weft-memory") && fstat(atoi(entry->d_name), &file) == 0) {
            count++;
            *bytes += file.st_blocks * 512;
        }
    }
    closedir(directory);
    return count;
}

static void pages_go_back(void)
{
    static char *blocks[MANY];
    char *before = allocate(100), *large = allocate(20 * MIB + 1), *after = allocate(100);
    long held;

    memset(before, 1, 100);
    memset(large, 2, 20 * MIB + 1);
    memset(after, 3, 100);
    for (int i = 0; i < MANY; i++)
        memset(blocks[i] = allocate(SMALL), i % 255 + 1, SMALL);
    CHECK(arenas(&held) == 1 && held > 45 * MIB, "%ld bytes are held", held);
    MPI_Free_mem(large);
    for (int parity = 0; parity < 2; parity++)
        for (int i = parity; i < MANY; i += 2) {
            EQUAL((unsigned char)blocks[i][0], i % 255 + 1);
            EQUAL((unsigned char)blocks[i][SMALL - 1], i % 255 + 1);
            MPI_Free_mem(blocks[i]);
        }
    CHECK(arenas(&held) == 1 && held < 5 * MIB, "%ld bytes are still held", held);
    CHECK(before[99] == 1 && after[0] == 3, "a neighbour was cleared");
    FAILS(MPI_Free_mem(before + 1), MPI_ERR_BASE);
    MPI_Free_mem(before);
    FAILS(MPI_Free_mem(before), MPI_ERR_BASE);
    MPI_Free_mem(after);
}

static void descriptors_are_few(void)
{
    char *blocks[200];
    long held;

    for (int i = 0; i < 200; i++)
        (blocks[i] = allocate(100 * MIB))[100 * MIB - 1] = 1;
    CHECK(arenas(&held) <= 12, "there are %d arenas", arenas(&held));
    for (int i = 0; i < 200; i++)
        MPI_Free_mem(blocks[i]);
    EQUAL(arenas(&held), 1);
}

static void alignment_is_as_hinted(const char *hint, uintptr_t alignment)
{
    char *first = allocate(1), *memory;
    MPI_Info info;

    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", hint);
    EQUAL(MPI_Alloc_mem(10, info, &memory), MPI_SUCCESS);
    EQUAL((uintptr_t)memory % alignment, 0);
    memset(memory, 1, 10);
    MPI_Free_mem(memory);
    MPI_Free_mem(first);
    MPI_Info_free(&info);
}

static void a_child_shares_but_frees_nothing(void)
{
    char *memory = allocate(MIB), *next;
    int status;
    pid_t child = fork();

    if (child == 0) {
        memory[0] = 7;
        MPI_Free_mem(memory);
        memset(allocate(MIB), 9, MIB);
        _exit(0);
    }
    waitpid(child, &status, 0);
    EQUAL(status, 0);
    next = allocate(MIB);
    CHECK(memory[0] == 7 && next[0] == 0, "the parent has %d and %d", memory[0], next[0]);
    MPI_Free_mem(memory);
    MPI_Free_mem(next);
}

static void a_limit_on_files_is_no_limit_on_memory(void)
{
    struct rlimit limit = {MIB, MIB};
    char *memory;
    long held;

    EQUAL(setrlimit(RLIMIT_FSIZE, &limit), 0);
    (memory = allocate(100 * MIB))[100 * MIB - 1] = 1;
    EQUAL(arenas(&held), 1);
    EQUAL(MPI_Free_mem(memory), MPI_SUCCESS);
}

int main(void)
{
    char *memory;

    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    FAILS(MPI_Alloc_mem((MPI_Aint)1 << 46, MPI_INFO_NULL, &memory), MPI_ERR_NO_MEM);
    pages_go_back();
    descriptors_are_few();
    alignment_is_as_hinted("4096", 4096);
    alignment_is_as_hinted("134217728", 128 * MIB);
    alignment_is_as_hinted("48", 64);
    alignment_is_as_hinted("wide", 64);
    a_child_shares_but_frees_nothing();
    a_limit_on_files_is_no_limit_on_memory();
    MPI_Finalize();
    return 0;
}
