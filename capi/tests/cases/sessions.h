#include "check.h"

/* Opens a session, and makes a communicator of a process set. */
static MPI_Comm open_on(const char *set, const char *tag, MPI_Session *session)
{
    MPI_Group group;
    MPI_Comm comm;

    EQUAL(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session), MPI_SUCCESS);
    MPI_Group_from_session_pset(*session, set, &group);
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

/* A whole session, in which every rank sends to every other. */
static void use_a_session(const char *tag)
{
    MPI_Session session;
    MPI_Comm comm = open_on("mpi://WORLD", tag, &session);
    int rank, size, step, heard;

    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (step = 0; step < size; step++) {
        int from = (rank + size - step) % size;

        MPI_Sendrecv(&rank, 1, MPI_INT, (rank + step) % size, 0, &heard, 1, MPI_INT, from, 0, comm,
                     MPI_STATUS_IGNORE);
        EQUAL(heard, from);
    }
    MPI_Comm_free(&comm);
    EQUAL(MPI_Session_finalize(&session), MPI_SUCCESS);
    EQUAL(session, MPI_SESSION_NULL);
}
