// ranks: 2
// A cancelled send is either received or withdrawn, in every mode and whether or not it has left.
#include "check.h"
#include <signal.h>
#include <unistd.h>

enum { DATA, FATE, LARGE = 1 << 18 };
enum Form { STANDARD, BUFFERED, PERSISTENT, PERSISTENT_BUFFERED, FORMS };

static int rank, numbers[LARGE];

static MPI_Request start(enum Form form, int count)
{
    MPI_Request request;

    (form == STANDARD ? MPI_Isend : form == BUFFERED ? MPI_Ibsend : form == PERSISTENT ? MPI_Send_init : MPI_Bsend_init)(
        numbers, count, MPI_INT, 1, DATA, MPI_COMM_WORLD, &request);
    if (form >= PERSISTENT)
        MPI_Start(&request);
    return request;
}

static int cancel(MPI_Request request)
{
    MPI_Request copy = request;
    MPI_Status status;
    int flag;

    MPI_Cancel(&copy);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &flag);
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
    return flag;
}

static void send(int number, int tag)
{
    MPI_Send(&number, 1, MPI_INT, 1 - rank, tag, MPI_COMM_WORLD);
}

static int receive(int tag)
{
    MPI_Recv(numbers, LARGE, MPI_INT, 1 - rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return numbers[0];
}

/* The one that goes lies between two that are just like it. */
static int unmatched(enum Form form, int count)
{
    int withdrawn;

    if (rank == 0) {
        send(1, DATA);
        numbers[0] = 2;
        withdrawn = cancel(start(form, count));
        send(3, DATA);
        send(withdrawn, FATE);
    } else {
        withdrawn = receive(FATE);
        EQUAL(receive(DATA), 1);
        CHECK(withdrawn || receive(DATA) == 2, "a send that was not cancelled is lost");
        EQUAL(receive(DATA), 3);
    }
    return withdrawn;
}

static void matched(enum Form form)
{
    if (rank == 0) {
        MPI_Request request = start(form, 1);

        receive(FATE);
        EQUAL(cancel(request), 0);
    } else {
        receive(DATA);
        send(0, FATE);
    }
}

/* Cancelling an older send must not take a newer one. */
static void overtaken(int blocking)
{
    if (rank == 0) {
        MPI_Request older = start(STANDARD, 1), newer = MPI_REQUEST_NULL;

        receive(FATE);
        numbers[0] = 5;
        if (blocking)
            send(5, DATA);
        else
            newer = start(STANDARD, 1);
        EQUAL(cancel(older), 0);
        MPI_Wait(&newer, MPI_STATUS_IGNORE);
        send(0, FATE);
    } else {
        receive(DATA);
        send(0, FATE);
        receive(FATE);
        EQUAL(receive(DATA), 5);
    }
}

/* The receiver stays out of MPI until the sender's wait has returned. */
static void unanswered(sigset_t *signals)
{
    int withdrawn, number;

    if (rank == 0) {
        pid_t receiver = receive(FATE);

        numbers[0] = 6;
        withdrawn = cancel(start(STANDARD, 1));
        send(7, DATA);
        send(withdrawn, FATE);
        kill(receiver, SIGUSR1);
    } else {
        send(getpid(), FATE);
        sigwait(signals, &number);
        CHECK(receive(FATE) || receive(DATA) == 6, "a send that was not cancelled is lost");
        EQUAL(receive(DATA), 7);
    }
}

int main(int argc, char **argv)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (enum Form form = 0; form < FORMS; form++) {
        /* On a busy machine the receiver may answer too late. */
        for (int tries = 0; !unmatched(form, 1); tries++)
            CHECK(tries < 20, "a short send of form %d is never cancelled", form);
        CHECK(unmatched(form, LARGE), "a long send of form %d is not cancelled", form);
        matched(form);
    }
    overtaken(0);
    overtaken(1);
    unanswered(&signals);
    return MPI_Finalize();
}
