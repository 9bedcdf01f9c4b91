// ranks: 1
/* Generalised requests: which callbacks run, when, and where their errors go. */
#include "check.h"
#include <pthread.h>
#include <string.h>

typedef struct {
    char calls[16];
    int query_code, free_code, cancelled;
} Log;

static int query(void *state, MPI_Status *status)
{
    Log *log = state;

    strcat(log->calls, "q");
    status->MPI_SOURCE = MPI_UNDEFINED;
    status->MPI_TAG = 7;
    MPI_Status_set_elements(status, MPI_INT, 3);
    MPI_Status_set_cancelled(status, log->cancelled);
    MPI_Barrier(MPI_COMM_SELF);
    return log->query_code;
}

static int release(void *state)
{
    strcat(((Log *)state)->calls, "f");
    return ((Log *)state)->free_code;
}

static int cancel(void *state, int complete)
{
    strcat(((Log *)state)->calls, complete ? "C" : "c");
    ((Log *)state)->cancelled |= !complete;
    return MPI_SUCCESS;
}

static MPI_Request start(Log *log)
{
    MPI_Request request;

    memset(log, 0, sizeof *log);
    EQUAL(MPI_Grequest_start(query, release, cancel, log, &request), MPI_SUCCESS);
    return request;
}

static void *complete(void *request)
{
    EQUAL(MPI_Grequest_complete(request), MPI_SUCCESS);
    return NULL;
}

#define CALLED(log, want) CHECK(!strcmp((log).calls, want), "calls were '%s'", (log).calls)

int main(void)
{
    Log log, logs[3];
    MPI_Request request, copy, list[3];
    MPI_Status status, statuses[3];
    int flag, count, indices[3], i;
    pthread_t thread;

    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &flag);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);

    request = start(&log);
    MPI_Test(&request, &flag, &status);
    EQUAL(flag, 0);
    MPI_Cancel(&request);
    MPI_Grequest_complete(request);
    FAILS(MPI_Grequest_complete(request), MPI_ERR_REQUEST);
    MPI_Cancel(&request);
    MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
    EQUAL(flag, 1);
    status.MPI_ERROR = 99;
    EQUAL(MPI_Wait(&request, &status), MPI_SUCCESS);
    CALLED(log, "cCqqf");
    MPI_Get_count(&status, MPI_INT, &count);
    MPI_Test_cancelled(&status, &flag);
    EQUAL(count, 3);
    EQUAL(flag, 1);
    EQUAL(status.MPI_SOURCE, MPI_UNDEFINED);
    EQUAL(status.MPI_ERROR, 99);
    EQUAL(request, MPI_REQUEST_NULL);

    copy = request = start(&log);
    MPI_Request_free(&request);
    CALLED(log, "");
    EQUAL(MPI_Grequest_complete(copy), MPI_SUCCESS);
    CALLED(log, "f");

    request = start(&log);
    log.free_code = MPI_ERR_IO;
    MPI_Grequest_complete(request);
    FAILS(MPI_Request_free(&request), MPI_ERR_IO);
    CALLED(log, "f");
    EQUAL(request, MPI_REQUEST_NULL);

    request = start(&log);
    pthread_create(&thread, NULL, complete, request);
    EQUAL(MPI_Waitany(1, &request, &i, &status), MPI_SUCCESS);
    pthread_join(thread, NULL);
    EQUAL(status.MPI_TAG, 7);
    CALLED(log, "qf");

    for (i = 0; i < 3; i++)
        list[i] = start(&logs[i]);
    logs[2].query_code = MPI_ERR_BUFFER;
    MPI_Grequest_complete(list[1]);
    EQUAL(MPI_Waitsome(3, list, &count, indices, statuses), MPI_SUCCESS);
    CHECK(count == 1 && indices[0] == 1 && statuses[0].MPI_TAG == 7, "Waitsome gave %d", count);
    MPI_Grequest_complete(list[0]);
    MPI_Grequest_complete(list[2]);
    FAILS(MPI_Waitall(3, list, statuses), MPI_ERR_IN_STATUS);
    EQUAL(statuses[0].MPI_ERROR, MPI_SUCCESS);
    EQUAL(statuses[2].MPI_ERROR, MPI_ERR_BUFFER);
    for (i = 0; i < 3; i++)
        CALLED(logs[i], "qf");

    MPI_Grequest_start(NULL, NULL, NULL, NULL, &request);
    MPI_Grequest_complete(request);
    EQUAL(MPI_Wait(&request, &status), MPI_SUCCESS);
    MPI_Ibarrier(MPI_COMM_SELF, &request);
    FAILS(MPI_Grequest_complete(request), MPI_ERR_REQUEST);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
