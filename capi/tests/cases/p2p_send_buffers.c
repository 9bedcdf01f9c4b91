// ranks: 1
/* Which buffer a buffered send uses, and what a flush waits for. The messages are too long to leave early. */
#include "check.h"

enum { LEN = 1 << 20, ROOM = LEN + MPI_BSEND_OVERHEAD };
static char data[LEN], room[2][ROOM];

static int send(MPI_Comm comm)
{
    return MPI_Bsend(data, LEN, MPI_CHAR, 0, 0, comm);
}

static void receive(MPI_Comm comm)
{
    MPI_Recv(data, LEN, MPI_CHAR, 0, 0, comm, MPI_STATUS_IGNORE);
}

static int done(MPI_Request *request)
{
    int flag;

    MPI_Test(request, &flag, MPI_STATUS_IGNORE);
    return flag;
}

int main(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm first, comm;
    MPI_Request flushes[3];
    MPI_Count wide;
    void *address;
    int size;

    MPI_Init(NULL, NULL);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "buffers", MPI_INFO_NULL, MPI_ERRORS_RETURN, &first);
    MPI_Comm_split(first, 0, 0, &comm);
    FAILS(send(comm), MPI_ERR_BUFFER);

    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    EQUAL(send(comm), MPI_SUCCESS);
    MPI_Buffer_iflush(&flushes[0]);
    MPI_Session_attach_buffer(session, room[0], ROOM);
    FAILS(MPI_Session_attach_buffer_c(session, room[1], ROOM), MPI_ERR_BUFFER);
    EQUAL(send(comm), MPI_SUCCESS);
    FAILS(send(comm), MPI_ERR_BUFFER);
    MPI_Session_iflush_buffer(session, &flushes[1]);
    MPI_Comm_attach_buffer_c(comm, room[1], ROOM);
    FAILS(MPI_Comm_attach_buffer(comm, room[0], ROOM), MPI_ERR_BUFFER);
    EQUAL(send(comm), MPI_SUCCESS);
    FAILS(send(comm), MPI_ERR_BUFFER);
    MPI_Comm_iflush_buffer(comm, &flushes[2]);
    /* The session's buffer is not for this one, and no flush above waits for it. */
    EQUAL(send(MPI_COMM_SELF), MPI_SUCCESS);

    for (size = 0; size < 3; size++) {
        EQUAL(done(&flushes[size]), 0);
        receive(comm);
        EQUAL(MPI_Wait(&flushes[size], MPI_STATUS_IGNORE), MPI_SUCCESS);
    }
    MPI_Irecv(data, LEN, MPI_CHAR, 0, 0, comm, &flushes[0]);
    EQUAL(send(comm), MPI_SUCCESS);
    EQUAL(MPI_Comm_flush_buffer(comm), MPI_SUCCESS);
    EQUAL(done(&flushes[0]), 1);
    EQUAL(MPI_Session_flush_buffer(session), MPI_SUCCESS);

    MPI_Comm_detach_buffer(comm, &address, &size);
    CHECK(address == room[1] && size == ROOM, "the communicator gave %d bytes", size);
    MPI_Session_detach_buffer_c(session, &address, &wide);
    CHECK(address == room[0] && wide == ROOM, "the session gave another buffer");
    MPI_Session_detach_buffer(session, &address, &size);
    CHECK(!address && !size, "the session had a second buffer");
    MPI_Comm_attach_buffer(comm, MPI_BUFFER_AUTOMATIC, 0);
    MPI_Comm_detach_buffer_c(comm, &address, &wide);
    EQUAL(address, MPI_BUFFER_AUTOMATIC);
    receive(MPI_COMM_SELF);
    MPI_Buffer_detach(&address, &size);
    EQUAL(address, MPI_BUFFER_AUTOMATIC);

    MPI_Comm_free(&comm);
    MPI_Comm_free(&first);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    return MPI_Finalize();
}
