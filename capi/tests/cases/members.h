#ifndef MEMBERS_H
#define MEMBERS_H

#include "check.h"

enum { MOST = 32 };

/* The world ranks of a group's members, and how many they are. */
static inline int members(MPI_Group group, int *list)
{
    int size, ranks[MOST];
    MPI_Group world;

    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_size(group, &size);
    for (int i = 0; i < size; i++)
        ranks[i] = i;
    MPI_Group_translate_ranks(group, size, ranks, world, list);
    MPI_Group_free(&world);
    return size;
}

/* REACHES(comm, count, list): its ranks name these world ranks, by its group and by messages. */
#define REACHES(comm, count, list) reaches(comm, count, list, __LINE__)

static inline void reaches(MPI_Comm comm, int count, const int *want, int line)
{
    int inter, own, got, list[MOST];
    MPI_Group group;
    MPI_Request sends[MOST];
    MPI_Status status;

    MPI_Comm_rank(MPI_COMM_WORLD, &own);
    MPI_Comm_test_inter(comm, &inter);
    (inter ? MPI_Comm_remote_group : MPI_Comm_group)(comm, &group);
    CHECK(members(group, list) == count, "line %d: there are not %d ranks", line, count);
    MPI_Group_free(&group);
    for (int i = 0; i < count; i++) {
        CHECK(list[i] == want[i], "line %d: rank %d is %d, not %d", line, i, list[i], want[i]);
        MPI_Isend(&own, 1, MPI_INT, i, 5, comm, &sends[i]);
    }
    for (int i = 0; i < count; i++) {
        MPI_Recv(&got, 1, MPI_INT, i, 5, comm, &status);
        CHECK(got == want[i] && status.MPI_SOURCE == i, "line %d: rank %d sent %d", line, i, got);
    }
    MPI_Waitall(count, sends, MPI_STATUSES_IGNORE);
}

/* Fills list with first, first + step and so on, while they are world ranks. Gives their number. */
static inline int stride(int first, int step, int *list)
{
    int size, count = 0;

    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int rank = first; rank >= 0 && rank < size; rank += step)
        list[count++] = rank;
    return count;
}

/* Returns errors, and makes every rank choose different context ids from now on. */
static inline void begin(int *rank, int *size)
{
    MPI_Comm spare;

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, size);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (int i = 0; i < *rank; i++)
        MPI_Comm_dup(MPI_COMM_SELF, &spare);
}

#define OK(call) FAILS(call, MPI_SUCCESS)

#endif
