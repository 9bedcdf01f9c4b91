// ranks: 1 2
// What a program can ask about MPI itself, before, during and after its life.
#include "check.h"
#include <string.h>
#include <unistd.h>

static void anytime(int initialized, int finalized)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int major, minor, flag, length;

    MPI_Initialized(&flag);
    EQUAL(flag, initialized);
    MPI_Finalized(&flag);
    EQUAL(flag, finalized);
    MPI_Get_version(&major, &minor);
    CHECK(major == MPI_VERSION && minor == MPI_SUBVERSION, "version %d.%d", major, minor);
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION, "ABI %d.%d", major, minor);
    MPI_Get_library_version(text, &length);
    CHECK(strstr(text, "Weft " WEFT_VERSION) == text, "the library is %.99s", text);
    EQUAL(length, strlen(text));
    for (int class = MPI_SUCCESS; class <= MPI_ERR_ABI; class++) {
        FAILS(class, class);
        MPI_Error_string(class, text, &length);
        CHECK(strncmp(text, "MPI_", 4) == 0, "class %d is \"%.99s\"", class, text);
    }
}

static int attribute(int key)
{
    int *value, flag;

    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &flag);
    CHECK(flag, "attribute %d is missing", key);
    return *value;
}

int main(void)
{
    char name[MPI_MAX_PROCESSOR_NAME], host[MPI_MAX_PROCESSOR_NAME];
    int provided, level, length;
    char *memory;

    anytime(0, 0);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    anytime(1, 0);
    MPI_Query_thread(&level);
    CHECK(provided == MPI_THREAD_FUNNELED && level == provided, "level %d", level);
    MPI_Is_thread_main(&level);
    EQUAL(level, 1);

    MPI_Get_processor_name(name, &length);
    gethostname(host, sizeof host);
    CHECK(strcmp(name, host) == 0 && length == (int)strlen(host), "the processor is %s", name);
    double start = MPI_Wtime();
    usleep(20000);
    CHECK(MPI_Wtime() - start >= 0.02 && MPI_Wtime() - start < 20, "the clock is off");
    CHECK(MPI_Wtick() > 0 && MPI_Wtick() <= 0.01, "a tick is %g s", MPI_Wtick());

    CHECK(attribute(MPI_TAG_UB) >= 32767, "too few tags");
    EQUAL(attribute(MPI_IO), MPI_ANY_SOURCE);
    EQUAL(attribute(MPI_HOST), MPI_PROC_NULL);
    EQUAL(attribute(MPI_WTIME_IS_GLOBAL), 0);
    EQUAL(attribute(MPI_LASTUSEDCODE), MPI_ERR_LASTCODE);
    MPI_Comm_get_name(MPI_COMM_NULL, name, &length);
    EQUAL(strcmp(name, "MPI_COMM_NULL"), 0);
    MPI_Type_get_name(MPI_DATATYPE_NULL, name, &length);
    EQUAL(strcmp(name, "MPI_DATATYPE_NULL"), 0);
    MPI_Comm_get_name(MPI_COMM_WORLD, name, &length);
    CHECK(strcmp(name, "MPI_COMM_WORLD") == 0, "the world is called %s", name);
    EQUAL(MPI_Comm_fromint(MPI_Comm_toint(MPI_COMM_SELF)), MPI_COMM_SELF);
    EQUAL(MPI_Pcontrol(1, "ignored"), MPI_SUCCESS);

    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (MPI_Aint bytes = 0; bytes < 1 << 24; bytes = bytes * 16 + 1) {
        EQUAL(MPI_Alloc_mem(bytes, MPI_INFO_NULL, &memory), MPI_SUCCESS);
        EQUAL((uintptr_t)memory % 16, 0);
        memset(memory, 1, bytes);
        EQUAL(MPI_Free_mem(memory), MPI_SUCCESS);
    }
    FAILS(MPI_Alloc_mem(INTPTR_MAX, MPI_INFO_NULL, &memory), MPI_ERR_NO_MEM);
    FAILS(MPI_Alloc_mem(-1, MPI_INFO_NULL, &memory), MPI_ERR_ARG);
    FAILS(MPI_Free_mem(name), MPI_ERR_BASE);
    MPI_Finalize();
    anytime(1, 1);
    return 0;
}
