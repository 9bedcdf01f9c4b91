// ranks: 2 5
// Intercommunicators between the even and the odd ranks: messages, constructors and merging.
#include "members.h"

static int rank, size, side, own[MOST], owns, others[MOST], count;

static void messages(MPI_Comm inter)
{
    static char large[1 << 20];
    int got, local;
    MPI_Status status;
    MPI_Message message;

    MPI_Comm_size(inter, &got); EQUAL(got, owns);
    MPI_Comm_remote_size(inter, &got); EQUAL(got, count);
    MPI_Comm_rank(inter, &local); EQUAL(local, rank / 2);
    FAILS(MPI_Send(&got, 1, MPI_INT, count, 0, inter), MPI_ERR_RANK);
    if (side == 0) {
        large[sizeof large - 1] = local + 1;
        OK(MPI_Ssend(large, sizeof large, MPI_CHAR, count - 1, 9, inter));
    }
    for (int i = 0; side == 1 && local == owns - 1 && i < count; i++) {
        MPI_Mprobe(MPI_ANY_SOURCE, 9, inter, &message, &status);
        OK(MPI_Mrecv(large, sizeof large, MPI_CHAR, &message, &status));
        EQUAL(large[sizeof large - 1], status.MPI_SOURCE + 1);
    }
    REACHES(inter, count, others);
}

static void derived(MPI_Comm inter, MPI_Comm half)
{
    int result, list[MOST];
    MPI_Comm comm, copies[2];
    MPI_Group group, last;
    MPI_Request requests[2];

    OK(MPI_Comm_idup(inter, &copies[0], &requests[0]));
    OK(MPI_Comm_idup(inter, &copies[1], &requests[1]));
    OK(MPI_Comm_dup(inter, &comm));
    OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    REACHES(comm, count, others);
    REACHES(copies[0], count, others);
    MPI_Comm_compare(inter, copies[1], &result); EQUAL(result, MPI_CONGRUENT);
    MPI_Comm_compare(inter, half, &result); EQUAL(result, MPI_UNEQUAL);

    OK(MPI_Comm_split(copies[1], 0, side ? 0 : -rank, &comm));
    REACHES(comm, side ? stride(2 * (count - 1), -2, list) : stride(1, 2, list), list);
    MPI_Comm_compare(inter, comm, &result); EQUAL(result, size > 2 ? MPI_SIMILAR : MPI_CONGRUENT);
    OK(MPI_Comm_split(comm, rank / 2, 0, &comm));
    EQUAL(comm == MPI_COMM_NULL, (rank ^ 1) >= size);
    if (comm != MPI_COMM_NULL)
        REACHES(comm, 1, (int[]){rank ^ 1});

    MPI_Comm_group(inter, &group);
    MPI_Group_incl(group, 1, (int[]){owns - 1}, &last);
    OK(MPI_Comm_create(inter, last, &comm));
    EQUAL(comm != MPI_COMM_NULL, rank == own[owns - 1]);
    if (comm != MPI_COMM_NULL)
        REACHES(comm, 1, &others[count - 1]);
    OK(MPI_Comm_create(inter, side ? MPI_GROUP_EMPTY : group, &comm));
    EQUAL(comm == MPI_COMM_NULL, 1);

    OK(MPI_Intercomm_merge(inter, side == 0, &comm));
    stride(0, 2, list + stride(1, 2, list));
    REACHES(comm, size, list);
    OK(MPI_Intercomm_merge(inter, 1, &comm));
    stride(1, 2, list + stride(0, 2, list));
    REACHES(comm, size, list);

    /* An intercommunicator can be the bridge for another. */
    OK(MPI_Intercomm_create(half, 0, inter, 0, 1, &comm));
    REACHES(comm, count, others);

    FAILS(MPI_Comm_create_group(inter, group, 0, &comm), MPI_ERR_COMM);
    FAILS(MPI_Cart_create(inter, 0, NULL, NULL, 0, &comm), MPI_ERR_COMM);
    FAILS(MPI_Intercomm_create(inter, 0, MPI_COMM_WORLD, 0, 0, &comm), MPI_ERR_COMM);
    FAILS(MPI_Intercomm_merge(half, 0, &comm), MPI_ERR_COMM);
    FAILS(MPI_Comm_remote_size(half, &result), MPI_ERR_COMM);
}

int main(void)
{
    MPI_Comm half, inter, comm;
    MPI_Group local, remote;

    begin(&rank, &size);
    side = rank % 2;
    owns = stride(side, 2, own);
    count = stride(1 - side, 2, others);
    MPI_Comm_split(MPI_COMM_WORLD, side, 0, &half);

    /* The last of each side leads, and only it has the bridge's arguments. */
    int leads = rank == own[owns - 1];
    OK(MPI_Intercomm_create(half, owns - 1, leads ? MPI_COMM_WORLD : MPI_COMM_NULL,
                            leads ? others[count - 1] : -7, leads ? 0 : -7, &inter));
    messages(inter);
    derived(inter, half);

    MPI_Comm_group(inter, &local);
    MPI_Comm_remote_group(inter, &remote);
    OK(MPI_Intercomm_create_from_groups(local, owns - 1, remote, count - 1, "sides", MPI_INFO_NULL,
                                        MPI_ERRORS_RETURN, &comm));
    messages(comm);
    derived(comm, half);

    /* A leader's mistake fails its whole side, and hangs nobody. */
    FAILS(MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, size, 0, &comm),
          rank < 2 ? MPI_ERR_RANK : MPI_ERR_OTHER);
    FAILS(MPI_Intercomm_create(MPI_COMM_WORLD, 0, MPI_COMM_WORLD, 1, 0, &comm),
          rank == 0 ? MPI_ERR_COMM : MPI_ERR_OTHER);
    FAILS(MPI_Intercomm_create(half, owns, MPI_COMM_WORLD, 0, 0, &comm), MPI_ERR_RANK);
    MPI_Finalize();
    return 0;
}
