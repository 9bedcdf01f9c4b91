// ranks: 2
// 10 GiB offered in blocking 1 KiB sends, to a receiver that spins in MPI_Iprobe on another tag,
// costs the receiver under 256 MiB: the sender is held back, and goes on once there are receives.
// To save time the sender is then told to stop, unless the program is given an argument.
#include "check.h"

enum { MESSAGES = 10 << 20, WORDS = 256, LIMIT_MIB = 256 };
enum { DATA, LAST, STOP, NEVER };

static int words[WORDS];

static void offer(void)
{
    MPI_Request stop;
    double longest = 0;
    int stopped = 0;

    MPI_Irecv(NULL, 0, MPI_BYTE, 1, STOP, MPI_COMM_WORLD, &stop);
    for (int n = 0; n < MESSAGES && !stopped; n++) {
        double start = MPI_Wtime();
        words[0] = words[WORDS - 1] = n;
        MPI_Send(words, WORDS, MPI_INT, 1, DATA, MPI_COMM_WORLD);
        if (MPI_Wtime() - start > longest)
            longest = MPI_Wtime() - start;
        MPI_Test(&stop, &stopped, MPI_STATUS_IGNORE);
    }
    MPI_Send(NULL, 0, MPI_INT, 1, LAST, MPI_COMM_WORLD);
    MPI_Wait(&stop, MPI_STATUS_IGNORE);
    CHECK(longest > 0.25, "no send waited longer than %g s", longest);
}

static void neglect(void)
{
    long peak = 0;
    int flag;

    MPI_Probe(0, DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (double grew = MPI_Wtime(); MPI_Wtime() - grew < 2;) {
        MPI_Iprobe(0, NEVER, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
        CHECK(!flag, "found a message that was never sent");
        if (peak_mib() > peak) {
            peak = peak_mib();
            grew = MPI_Wtime();
            CHECK(peak < LIMIT_MIB, "the receiver grew to %ld MiB", peak);
        }
    }
}

static void drain(int everything)
{
    MPI_Status status;

    if (!everything)
        MPI_Send(NULL, 0, MPI_BYTE, 0, STOP, MPI_COMM_WORLD);
    for (int n = 0;; n++) {
        MPI_Recv(words, WORDS, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        if (status.MPI_TAG == LAST)
            break;
        CHECK(words[0] == n && words[WORDS - 1] == n, "message %d holds %d", n, words[0]);
    }
    CHECK(peak_mib() < LIMIT_MIB, "the receiver grew to %ld MiB", peak_mib());
    if (everything) {
        MPI_Send(NULL, 0, MPI_BYTE, 0, STOP, MPI_COMM_WORLD);
        printf("%d messages; the receiver peaked at %ld MiB\n", words[0] + 1, peak_mib());
    }
}

int main(int argc, char **argv)
{
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        offer();
    } else {
        neglect();
        drain(argc > 1);
    }
    MPI_Finalize();
    return 0;
}
