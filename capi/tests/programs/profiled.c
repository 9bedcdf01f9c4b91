/* Calls for a profile and a trace to account for, on three ranks, of which rank 1 dawdles.
 * With an argument, the job aborts instead of finalizing. */
#include <mpi.h>
#include <pthread.h>
#include <unistd.h>

static int rank, data[1024];

static int meet(MPI_Comm comm, int key, void *value, void *state) {
    if (rank == 1) usleep(100000);
    return MPI_Barrier(MPI_COMM_WORLD);
}

static void *poll(void *nothing) {
    int flag;
    for (int i = 0; i < 1000; i++) MPI_Iprobe(MPI_ANY_SOURCE, 99, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    return NULL;
}

int main(int argc, char **argv) {
    int provided, key, *base;
    MPI_Comm named;
    MPI_Request request;
    MPI_Win window;
    pthread_t thread;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &named);
    MPI_Comm_set_name(named, "\"quoted\" \\ %41\n\xc3\xa9");
    pthread_create(&thread, NULL, poll, NULL);
    pthread_join(thread, NULL);
    if (rank == 1) usleep(300000);
    for (int i = 0; i < 100; i++) {
        if (rank == 0) MPI_Send(data, 2, MPI_INT, 2, i, named);
        if (rank == 2) MPI_Recv(data, 1024, MPI_INT, 0, MPI_ANY_TAG, named, MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, named);
    }
    MPI_Irecv(data, 512, MPI_INT, (rank + 2) % 3, 1, MPI_COMM_WORLD, &request);
    MPI_Sendrecv(data + 512, 3, MPI_INT, rank, 2, data + 600, 400, MPI_INT, rank, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Ssend(data + 512, 7, MPI_INT, (rank + 1) % 3, 1, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Bcast(data, 1024, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Win_allocate(64, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    MPI_Win_fence(0, window);
    MPI_Get(data, 5, MPI_INT, 0, 0, 5, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, meet, &key, NULL);
    MPI_Comm_set_attr(named, key, NULL);
    MPI_Comm_free(&named);
    if (argc > 1) MPI_Abort(MPI_COMM_WORLD, 9);
    return MPI_Finalize();
}
