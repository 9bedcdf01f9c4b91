// ranks: 1 2 5
// Every way to make an intracommunicator gives the right ranks, and a context of its own.
#define _GNU_SOURCE
#include "members.h"
#include <sched.h>
#include <string.h>

static int rank, size, list[MOST];

static MPI_Group group_of(int count, const int *ranks)
{
    MPI_Group world, group;

    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, count, ranks, &group);
    return group;
}

static void from_groups(void)
{
    int last = size - 1 - (size - 1 - rank) % 2, count = stride(last, -2, list), got, result;
    MPI_Group group = group_of(count, list), other;
    MPI_Comm comm;
    MPI_Request wildcard;

    /* A wildcard receive must not take the constructors' messages. */
    MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &wildcard);
    OK(MPI_Comm_create(MPI_COMM_WORLD, group, &comm));
    REACHES(comm, count, list);
    OK(MPI_Comm_create_group(MPI_COMM_WORLD, group, 0, &comm));
    REACHES(comm, count, list);
    OK(MPI_Comm_create_from_group(group, "halves", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    REACHES(comm, count, list);
    FAILS(MPI_Send(&got, 1, MPI_INT, count, 0, comm), MPI_ERR_RANK);
    MPI_Test(&wildcard, &result, MPI_STATUS_IGNORE);
    EQUAL(result, 0);
    MPI_Cancel(&wildcard);
    MPI_Wait(&wildcard, MPI_STATUS_IGNORE);

    /* Overlapping groups under one tag, in which rank 0's partners all have the same rank. */
    for (int partner = size - 1; partner > 0; partner--) {
        int pair[2] = {0, partner};
        OK(MPI_Comm_create_group(MPI_COMM_WORLD, group_of(2, pair), 3, &comm));
        if (rank == 0 || rank == partner)
            REACHES(comm, 2, pair);
        else
            CHECK(comm == MPI_COMM_NULL, "an outsider got a communicator");
    }

    OK(MPI_Comm_create(MPI_COMM_WORLD, rank ? MPI_GROUP_EMPTY : group_of(1, &rank), &comm));
    EQUAL(comm == MPI_COMM_NULL, rank != 0);
    OK(MPI_Comm_create_from_group(MPI_GROUP_EMPTY, "", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    EQUAL(comm == MPI_COMM_NULL, 1);
    FAILS(MPI_Comm_create_group(MPI_COMM_WORLD, group, MPI_ANY_TAG, &comm), MPI_ERR_TAG);
    if (size > 1) {
        other = group_of(1, (int[]){(rank + 1) % size});
        FAILS(MPI_Comm_create(MPI_COMM_SELF, other, &comm), MPI_ERR_GROUP);
        FAILS(MPI_Comm_create_group(MPI_COMM_SELF, other, 0, &comm), MPI_ERR_GROUP);
        FAILS(MPI_Comm_create_from_group(other, "", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm),
              MPI_ERR_GROUP);
    }
}

static void duplicates(void)
{
    enum { MANY = 50 };
    MPI_Comm parents[2], copies[2][MANY], comm;
    MPI_Request requests[2][MANY];
    int result, token = 0;

    OK(MPI_Comm_dup_with_info(MPI_COMM_WORLD, MPI_INFO_NULL, &parents[0]));
    OK(MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &parents[1]));
    MPI_Comm_compare(parents[0], parents[0], &result); EQUAL(result, MPI_IDENT);
    MPI_Comm_compare(parents[0], MPI_COMM_WORLD, &result); EQUAL(result, MPI_CONGRUENT);
    MPI_Comm_compare(parents[0], parents[1], &result);
    EQUAL(result, size > 1 ? MPI_SIMILAR : MPI_CONGRUENT);

    /* Ranks start with different parents, and free them before the copies are complete. */
    for (int turn = 0; turn < 2; turn++) {
        int which = (rank + turn) % 2;
        for (int i = 0; i < MANY; i++)
            OK(MPI_Comm_idup(parents[which], &copies[which][i], &requests[which][i]));
        MPI_Comm_free(&parents[which]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    OK(MPI_Waitall(2 * MANY, (MPI_Request *)requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < MANY; i += 7) {
        REACHES(copies[0][i], stride(0, 1, list), list);
        REACHES(copies[1][i], stride(size - 1, -1, list), list);
    }

    /* The others cannot have started, so rank 0's call has not waited, nor is its copy ready. */
    if (rank > 0)
        MPI_Recv(&token, 1, MPI_INT, 0, 0, copies[0][1], MPI_STATUS_IGNORE);
    OK(MPI_Comm_idup_with_info(MPI_COMM_WORLD, MPI_INFO_NULL, &comm, requests[0]));
    for (int other = 1; other < size && rank == 0; other++) {
        if (other == 1)
            FAILS(MPI_Send(&token, 1, MPI_INT, other, 0, comm), MPI_ERR_COMM);
        MPI_Send(&token, 1, MPI_INT, other, 0, copies[0][1]);
    }
    OK(MPI_Wait(requests[0], MPI_STATUS_IGNORE));
    REACHES(comm, stride(0, 1, list), list);
}

static MPI_Comm guided(int type, const char *key, const char *value)
{
    MPI_Comm comm;
    MPI_Info info;

    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    OK(MPI_Comm_split_type(MPI_COMM_WORLD, type, -rank, info, &comm));
    MPI_Info_free(&info);
    return comm;
}

static void by_resource(void)
{
    const char *hardware = "mpi_hw_resource_type", *transport = getenv("WEFT_TRANSPORT");
    int shares = !transport || strcmp(transport, "shm") == 0, cpus[2], found = 0, flag, got;
    int count = stride(size - 1, -1, list), length = 64;
    char text[64];
    cpu_set_t set;
    MPI_Comm comm;
    MPI_Info info;

    comm = guided(MPI_COMM_TYPE_SHARED, "unknown", "hint");
    REACHES(comm, shares ? count : 1, shares ? list : &rank);
    comm = guided(MPI_COMM_TYPE_HW_GUIDED, hardware, "mpi_shared_memory");
    REACHES(comm, shares ? count : 1, shares ? list : &rank);
    REACHES(guided(MPI_COMM_TYPE_RESOURCE_GUIDED, hardware, "hwloc://Machine"), count, list);
    REACHES(guided(MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://WORLD"), count, list);
    REACHES(guided(MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://SELF"), 1, &rank);
    EQUAL(guided(MPI_COMM_TYPE_HW_GUIDED, hardware, "abacus") == MPI_COMM_NULL, 1);
    comm = guided(rank ? MPI_COMM_TYPE_HW_GUIDED : MPI_UNDEFINED, hardware, "Machine");
    if (rank > 0)
        REACHES(comm, count - 1, list);
    EQUAL(comm == MPI_COMM_NULL, rank == 0);
    FAILS(MPI_Comm_split_type(MPI_COMM_WORLD, rank ? MPI_COMM_TYPE_SHARED : 1, 0, MPI_INFO_NULL, &comm),
          rank ? MPI_SUCCESS : MPI_ERR_ARG);

    /* Each rank keeps to one CPU, and those on the same one belong together. */
    sched_getaffinity(0, sizeof set, &set);
    for (int cpu = 0; cpu < CPU_SETSIZE && found < 2; cpu++)
        if (CPU_ISSET(cpu, &set))
            cpus[found++] = cpu;
    if (found > 1)
        EQUAL(guided(MPI_COMM_TYPE_HW_GUIDED, hardware, "PU") == MPI_COMM_NULL, 1);
    else
        guided(MPI_UNDEFINED, hardware, "PU");
    int own = cpus[rank % found], all[MOST];
    CPU_ZERO(&set);
    CPU_SET(own, &set);
    EQUAL(sched_setaffinity(0, sizeof set, &set), 0);
    MPI_Allgather(&own, 1, MPI_INT, all, 1, MPI_INT, MPI_COMM_WORLD);
    count = 0;
    for (int other = size - 1; other >= 0; other--)
        if (all[other] == own)
            list[count++] = other;
    REACHES(guided(MPI_COMM_TYPE_HW_GUIDED, hardware, "PU"), count, list);
    OK(MPI_Get_hw_resource_info(&info));
    MPI_Info_get_string(info, "hwloc://PU", &length, text, &flag);
    CHECK(flag && strcmp(text, "true") == 0, "a bound rank is not said to use one CPU");

    /* Splitting again and again shrinks the communicator, down to the ranks of one CPU. */
    comm = MPI_COMM_WORLD;
    for (int before = size;; before = got) {
        MPI_Info_create(&info);
        OK(MPI_Comm_split_type(comm, MPI_COMM_TYPE_HW_UNGUIDED, 0, info, &comm));
        MPI_Info_get_string(info, hardware, &(int){64}, text, &flag);
        EQUAL(flag, comm != MPI_COMM_NULL);
        if (comm == MPI_COMM_NULL) {
            EQUAL(before, count);
            break;
        }
        MPI_Comm_size(comm, &got);
        CHECK(got < before, "splitting by %s left all %d ranks", text, got);
    }
}

int main(void)
{
    begin(&rank, &size);
    from_groups();
    duplicates();
    by_resource();
    MPI_Finalize();
    return 0;
}
