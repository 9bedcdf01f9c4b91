// ranks: 1
// Every wait, test and get-status form, on lists that mix null, inactive, pending, complete,
// cancelled and failed requests.
#include "check.h"
#include <string.h>

#define SELF MPI_COMM_SELF
enum { NONE, INACTIVE, FIRST, SECOND, N };

static MPI_Request requests[N];
static MPI_Status statuses[N], status;
static int values[N], indices[N], flag, which, count;

static void post(void)
{
    for (int i = FIRST; i < N; i++)
        MPI_Irecv(&values[i], 1, MPI_INT, 0, i, SELF, &requests[i]);
    memset(statuses, 0x11, sizeof statuses);
    memset(&status, 0x11, sizeof status);
}

static void deliver(int tag)
{
    MPI_Ssend(&tag, 1, MPI_INT, 0, tag, SELF);
}

static void expect_empty(const MPI_Status *empty)
{
    int elements, cancelled;

    MPI_Get_count(empty, MPI_INT, &elements);
    MPI_Test_cancelled(empty, &cancelled);
    CHECK(empty->MPI_SOURCE == MPI_ANY_SOURCE && empty->MPI_TAG == MPI_ANY_TAG && elements == 0
              && !cancelled && empty->MPI_ERROR == MPI_SUCCESS, "the status is not empty");
}

static void expect_all(void)
{
    expect_empty(&statuses[NONE]);
    expect_empty(&statuses[INACTIVE]);
    EQUAL(statuses[FIRST].MPI_TAG, FIRST);
    EQUAL(statuses[SECOND].MPI_TAG, SECOND);
}

static void one(void)
{
    post();
    for (int i = NONE; i < FIRST; i++) {
        MPI_Wait(&requests[i], &statuses[i]);
        MPI_Test(&requests[i], &flag, &status);
        EQUAL(flag, 1);
        expect_empty(&status);
    }
    MPI_Test(&requests[FIRST], &flag, &status);
    EQUAL(flag, 0);
    MPI_Request_get_status(requests[FIRST], &flag, &status);
    EQUAL(flag, 0);
    deliver(FIRST), deliver(SECOND);
    MPI_Request_get_status(requests[FIRST], &flag, &status);
    CHECK(flag && status.MPI_TAG == FIRST, "MPI_Request_get_status missed it");
    MPI_Test(&requests[FIRST], &flag, &statuses[FIRST]);
    MPI_Wait(&requests[SECOND], &statuses[SECOND]);
    expect_all();
    EQUAL(statuses[SECOND].MPI_ERROR, 0x11111111);
}

static void any(void)
{
    post();
    MPI_Testany(N, requests, &which, &flag, &status);
    CHECK(!flag && which == MPI_UNDEFINED, "MPI_Testany found %d", which);
    deliver(SECOND);
    MPI_Request_get_status_any(N, requests, &which, &flag, &status);
    CHECK(flag && which == SECOND && status.MPI_TAG == SECOND, "found %d", which);
    MPI_Testany(N, requests, &which, &flag, &status);
    CHECK(flag && which == SECOND && status.MPI_TAG == SECOND, "MPI_Testany found %d", which);
    deliver(FIRST);
    MPI_Waitany(N, requests, &which, &status);
    CHECK(which == FIRST && status.MPI_TAG == FIRST, "MPI_Waitany found %d", which);
    MPI_Waitany(N, requests, &which, &status);
    EQUAL(which, MPI_UNDEFINED);
    expect_empty(&status);
    MPI_Testany(N, requests, &which, &flag, &status);
    CHECK(flag && which == MPI_UNDEFINED, "MPI_Testany found %d", which);
}

static void some(void)
{
    post();
    MPI_Testsome(N, requests, &count, indices, statuses);
    EQUAL(count, 0);
    deliver(SECOND);
    MPI_Request_get_status_some(N, requests, &count, indices, statuses);
    CHECK(count == 1 && indices[0] == SECOND && statuses[0].MPI_TAG == SECOND, "found %d", count);
    MPI_Testsome(N, requests, &count, indices, MPI_STATUSES_IGNORE);
    CHECK(count == 1 && indices[0] == SECOND, "MPI_Testsome found %d", count);
    deliver(FIRST);
    MPI_Waitsome(N, requests, &count, indices, statuses);
    CHECK(count == 1 && indices[0] == FIRST && statuses[0].MPI_TAG == FIRST, "found %d", count);
    MPI_Waitsome(N, requests, &count, indices, statuses);
    EQUAL(count, MPI_UNDEFINED);
    MPI_Testsome(0, NULL, &count, NULL, NULL);
    EQUAL(count, MPI_UNDEFINED);
}

static void all(void)
{
    post();
    deliver(FIRST);
    MPI_Testall(N, requests, &flag, statuses);
    CHECK(!flag && requests[FIRST] != MPI_REQUEST_NULL, "MPI_Testall completed a part");
    deliver(SECOND);
    MPI_Request_get_status_all(N, requests, &flag, statuses);
    EQUAL(flag, 1);
    expect_all();
    memset(statuses, 0x11, sizeof statuses);
    MPI_Testall(N, requests, &flag, statuses);
    EQUAL(flag, 1);
    expect_all();
    post();
    deliver(SECOND), deliver(FIRST);
    MPI_Waitall(N, requests, statuses);
    expect_all();
    MPI_Waitall(0, NULL, NULL);
}

static void cancelled(void)
{
    post();
    deliver(FIRST);
    MPI_Cancel(&requests[FIRST]);
    MPI_Cancel(&requests[SECOND]);
    MPI_Waitall(N, requests, statuses);
    MPI_Test_cancelled(&statuses[FIRST], &flag);
    EQUAL(flag, 0);
    MPI_Test_cancelled(&statuses[SECOND], &flag);
    EQUAL(flag, 1);

    /* The fate of a send to self is known at once. */
    MPI_Issend(values, 1, MPI_INT, 0, FIRST, SELF, &requests[FIRST]);
    MPI_Cancel(&requests[FIRST]);
    MPI_Test(&requests[FIRST], &flag, &status);
    EQUAL(flag, 1);
    MPI_Test_cancelled(&status, &flag);
    EQUAL(flag, 1);
}

static void failed(void)
{
    post();
    deliver(FIRST);
    MPI_Ssend(indices, 2, MPI_INT, 0, SECOND, SELF);
    MPI_Comm_set_errhandler(SELF, MPI_ERRORS_RETURN);
    FAILS(MPI_Waitsome(N, requests, &count, indices, statuses), MPI_ERR_IN_STATUS);
    EQUAL(count, 2);
    FAILS(statuses[0].MPI_ERROR, MPI_SUCCESS);
    FAILS(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE);
    EQUAL(statuses[1].MPI_TAG, SECOND);
    MPI_Comm_set_errhandler(SELF, MPI_ERRORS_ARE_FATAL);
}

static void restarted(void)
{
    MPI_Request pair[2] = {requests[INACTIVE]};
    int sent;

    MPI_Send_init(&sent, 1, MPI_INT, 0, INACTIVE, SELF, &pair[1]);
    for (sent = 0; sent < 3; sent++) {
        MPI_Startall(2, pair);
        MPI_Waitall(2, pair, MPI_STATUSES_IGNORE);
        EQUAL(values[INACTIVE], sent);
    }
    MPI_Request_free(&pair[1]);
}

static void accessors(void)
{
    MPI_Count elements;

    MPI_Status_set_source(&status, 3);
    MPI_Status_set_tag(&status, 4);
    MPI_Status_set_error(&status, MPI_ERR_IO);
    MPI_Status_set_cancelled(&status, 7);
    MPI_Status_set_elements_c(&status, MPI_INT, 5000000000);
    MPI_Status_get_source(&status, &values[0]);
    MPI_Status_get_tag(&status, &values[1]);
    MPI_Status_get_error(&status, &values[2]);
    MPI_Test_cancelled(&status, &flag);
    CHECK(values[0] == 3 && values[1] == 4 && values[2] == MPI_ERR_IO && flag == 1, "fields differ");
    MPI_Get_count_c(&status, MPI_SHORT, &elements);
    EQUAL(elements, 10000000000);
    MPI_Get_count(&status, MPI_INT, &count);
    EQUAL(count, MPI_UNDEFINED);
}

int main(int argc, char **argv)
{
    void (*const parts[])(void) = {one, any, some, all, cancelled, failed, restarted, accessors};

    MPI_Init(&argc, &argv);
    requests[NONE] = MPI_REQUEST_NULL;
    MPI_Recv_init(&values[INACTIVE], 1, MPI_INT, 0, INACTIVE, SELF, &requests[INACTIVE]);
    for (size_t part = 0; part < sizeof parts / sizeof *parts; part++) {
        parts[part]();
        for (int i = 0; i < N; i++)
            CHECK((requests[i] == MPI_REQUEST_NULL) == (i != INACTIVE), "part %zu: request %d", part, i);
    }
    MPI_Request_free(&requests[INACTIVE]);
    MPI_Finalize();
    return 0;
}
