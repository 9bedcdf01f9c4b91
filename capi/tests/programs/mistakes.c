/* mistakes MODE wrong|right: a mistake for `mpiexec --check` to find on three ranks, or its
 * innocent twin. The last rank is the odd one out. A file goes in the working directory. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define MODE(name) else if (!strcmp(argv[1], name))

static int rank, wrong, odd;
static int in[64], out[64];
static MPI_Request requests[2];

static MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

static MPI_Datatype pair(MPI_Datatype first, MPI_Datatype second) {
    MPI_Datatype type, types[] = {first, second};
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, types, &type);
    return committed(type);
}

static MPI_Datatype every_other_int(void) {
    MPI_Datatype type;
    MPI_Type_vector(4, 1, 2, MPI_INT, &type);
    return committed(type);
}

/* Ranks 0 and 1 on one side, and the last on the other. */
static MPI_Comm two_sides(void) {
    MPI_Comm side, inter;
    MPI_Comm_split(WORLD, rank == 2, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, rank == 2 ? 0 : 2, 0, &inter);
    return inter;
}

static void pass(int sent, MPI_Datatype send_type, int room, MPI_Datatype receive_type) {
    if (rank == 0) MPI_Send(out, sent, send_type, 2, 7, WORLD);
    if (rank == 2) MPI_Recv(in, room, receive_type, 0, 7, WORLD, IGNORE);
}

static void collectives(char **argv) {
    if (0) {}
    MODE("call") {
        if (odd) MPI_Barrier(WORLD);
        else MPI_Bcast(in, 1, MPI_INT, 0, WORLD);
    }
    MODE("form") {
        requests[0] = MPI_REQUEST_NULL;
        if (odd) MPI_Ibcast(in, 1, MPI_INT, 0, WORLD, requests);
        else if (rank == 1) MPI_Bcast_c(in, 1, MPI_INT, 0, WORLD);
        else MPI_Bcast(in, 1, MPI_INT, 0, WORLD);
        MPI_Wait(requests, IGNORE);
    }
    MODE("skipped") {
        if (!odd) MPI_Bcast(in, 1, MPI_INT, 0, WORLD);
    }
    MODE("root") MPI_Bcast(in, 1, MPI_INT, odd, WORLD);
    MODE("operation") MPI_Allreduce(out, in, 1, MPI_INT, odd ? MPI_MAX : MPI_SUM, WORLD);
    MODE("size") MPI_Bcast(in, 4 + odd, MPI_INT, 0, WORLD);
    MODE("collective_types") {
        if (rank == 2) MPI_Gather(out, 4, wrong ? MPI_FLOAT : MPI_INT, NULL, 0, MPI_DATATYPE_NULL, 0, WORLD);
        else if (rank == 1) MPI_Gather(out, 16, MPI_PACKED, NULL, 0, MPI_DATATYPE_NULL, 0, WORLD);
        else MPI_Gather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 1, every_other_int(), 0, WORLD);
    }
    MODE("nonblocking") {
        MPI_Ireduce(out, in, 1, MPI_INT, MPI_SUM, odd, WORLD, requests);
        MPI_Wait(requests, IGNORE);
    }
    MODE("persistent") {
        MPI_Allreduce_init(out, in, 2 + odd, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, requests);
        MPI_Start(requests);
        MPI_Wait(requests, IGNORE);
    }
    MODE("varying") {
        int sent[] = {1, 2, 3}, expected[] = {rank + 1, rank + 1 + odd, rank + 1}, at[] = {0, 8, 16};
        MPI_Alltoallv(out, sent, at, MPI_INT, in, expected, at, MPI_INT, WORLD);
    }
    MODE("shares") MPI_Reduce_scatter(out, in, (int[]){1 + odd, 2 - odd, 3}, MPI_INT, MPI_SUM, WORLD);
    MODE("neighbors") {
        MPI_Comm ring;
        int at[] = {0, 8};
        MPI_Cart_create(WORLD, 1, (int[]){3}, (int[]){1}, 0, &ring);
        MPI_Neighbor_alltoallv(out, (int[]){1, 2}, at, MPI_INT, in, (int[]){2, 1 + odd}, at, MPI_INT, ring);
    }
    MODE("changed_neighbor") {
        MPI_Comm line;
        MPI_Cart_create(WORLD, 1, (int[]){3}, (int[]){0}, 0, &line);
        MPI_Ineighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, line, requests);
        if (rank == 2) out[wrong ? 0 : 1] = 1;
        MPI_Wait(requests, IGNORE);
    }
    MODE("inter_root") {
        int roots[] = {MPI_ROOT, MPI_PROC_NULL, wrong};
        MPI_Bcast(in, 1, MPI_INT, roots[rank], two_sides());
    }
    MODE("inter_size") {
        int sent = rank == 2 ? 3 : 1, expected = rank == 2 ? 1 + wrong : 3;
        MPI_Allgather(out, sent, MPI_INT, in, expected, MPI_INT, two_sides());
    }
    MODE("constructor") {
        MPI_Comm made;
        if (odd) MPI_Comm_split(WORLD, 0, 0, &made);
        else MPI_Comm_dup(WORLD, &made);
    }
    MODE("file") {
        MPI_File file;
        int mode = MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE;
        MPI_File_open(WORLD, "mistakes.data", mode, MPI_INFO_NULL, &file);
        if (odd) MPI_File_write_at(file, 4 * rank, out, 1, MPI_INT, IGNORE);
        else MPI_File_write_at_all(file, 4 * rank, out, 1, MPI_INT, IGNORE);
        MPI_File_close(&file);
    }
    MODE("window") {
        MPI_Win window;
        MPI_Win_create(in, sizeof in, 1, MPI_INFO_NULL, WORLD, &window);
        if (!odd) MPI_Win_fence(0, window);
        MPI_Win_free(&window);
    }
    else MPI_Abort(WORLD, 99);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    wrong = !strcmp(argv[2], "wrong");
    odd = wrong && rank == 2;
    if (0) {}
    MODE("types") pass(4, MPI_INT, 8, wrong ? MPI_FLOAT : MPI_INT);
    MODE("bytes") pass(4, MPI_INT, 16, wrong ? MPI_BYTE : MPI_PACKED);
    MODE("derived") pass(3, pair(MPI_INT, MPI_DOUBLE), 4, wrong ? MPI_DOUBLE_INT : pair(MPI_INT, MPI_DOUBLE));
    MODE("prefix") pass(1, wrong ? MPI_FLOAT : MPI_INT, 1, pair(MPI_INT, MPI_DOUBLE));
    MODE("flattened") pass(1, every_other_int(), 2, wrong ? MPI_FLOAT_INT : MPI_2INT);
    MODE("matched") {
        MPI_Message message;
        if (rank == 0) {
            MPI_Send_init(out, 1, MPI_LONG, 2, 7, WORLD, requests);
            MPI_Start(requests);
            MPI_Wait(requests, IGNORE);
        } else if (rank == 2) {
            MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, IGNORE);
            MPI_Mrecv(in, 1, wrong ? MPI_DOUBLE : MPI_LONG, &message, IGNORE);
        }
    }
    MODE("exchange") {
        MPI_Sendrecv_replace(in, 2, odd ? MPI_FLOAT : MPI_INT, (rank + 1) % 3, 7, (rank + 2) % 3, 7, WORLD, IGNORE);
    }
    MODE("changed") {
        MPI_Isend(out, 1, every_other_int(), (rank + 1) % 3, 7, WORLD, requests);
        MPI_Recv(in, 4, MPI_INT, (rank + 2) % 3, 7, WORLD, IGNORE);
        out[odd ? 2 : 1] = 1;
        MPI_Wait(requests, IGNORE);
    }
    MODE("changed_collective") {
        MPI_Iallreduce(out, in, 4, MPI_INT, MPI_SUM, WORLD, requests);
        out[odd ? 3 : 4] = 1;
        MPI_Wait(requests, IGNORE);
    }
    MODE("overlap") {
        MPI_Irecv(in, 1, every_other_int(), 0, 7, WORLD, requests);
        MPI_Irecv(in + (odd ? 6 : 1), 1, every_other_int(), 1, 7, WORLD, requests + 1);
        for (int to = 0; to < 3 && rank < 2; to++) MPI_Send(out, 4, MPI_INT, to, 7, WORLD);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MODE("buffered") {
        if (rank != 1 && (wrong || rank == 0)) MPI_Send(out, 1, MPI_INT, 2 - rank, 7, WORLD);
        if (rank != 1) MPI_Recv(in, 1, MPI_INT, 2 - rank, 7, WORLD, IGNORE);
        if (rank == 2 && !wrong) MPI_Send(out, 1, MPI_INT, 0, 7, WORLD);
    }
    MODE("buffered_wait") {
        if (rank == 0) {
            MPI_Isend(out, 1, MPI_INT, 2, 7, WORLD, requests);
            if (wrong) MPI_Wait(requests, IGNORE);
            MPI_Send(out, 1, MPI_INT, 2, 8, WORLD);
            MPI_Wait(requests, IGNORE);
        }
        for (int tag = 8; tag >= 7 && rank == 2; tag--) MPI_Recv(in, 1, MPI_INT, 0, tag, WORLD, IGNORE);
    }
    MODE("buffered_collective") {
        static char space[64 + MPI_BSEND_OVERHEAD];
        MPI_Buffer_attach(space, sizeof space);
        if (rank == 0) (wrong ? MPI_Send : MPI_Bsend)(out, 1, MPI_INT, 2, 7, WORLD);
        MPI_Barrier(WORLD);
        if (rank == 2) MPI_Recv(in, 1, MPI_INT, 0, 7, WORLD, IGNORE);
    }
    MODE("buffered_detach") {
        static char space[64 + MPI_BSEND_OVERHEAD];
        void *address;
        int size;
        MPI_Buffer_attach(space, sizeof space);
        if (rank != 1) MPI_Bsend(out, 1, MPI_INT, 2 - rank, 7, WORLD);
        if (wrong) MPI_Buffer_detach(&address, &size);
        if (rank != 1) MPI_Recv(in, 1, MPI_INT, 2 - rank, 7, WORLD, IGNORE);
    }
    MODE("buffered_replace") {
        if (rank == 0) MPI_Sendrecv_replace(out, 1, MPI_INT, 2, 7, MPI_PROC_NULL, 7, WORLD, IGNORE);
        if (wrong) MPI_Barrier(WORLD);
        if (rank == 2) MPI_Recv(in, 1, MPI_INT, 0, 7, WORLD, IGNORE);
    }
    MODE("small_buffer") {
        static char space[sizeof out + MPI_BSEND_OVERHEAD];
        MPI_Buffer_attach(space, sizeof space);
        for (int i = 0; i < 20 && rank == 0; i++) MPI_Bsend(out, 64, MPI_INT, 2, 7, WORLD);
        MPI_Barrier(WORLD);
    }
    MODE("synchronous") {
        if (rank != 1) MPI_Ssend(out, 1, MPI_INT, 2 - rank, 7, WORLD);
    }
    MODE("slow") {
        if (rank == 2) usleep(1500000);
        pass(1, MPI_INT, 1, MPI_INT);
    }
    MODE("send_request") {
        static char space[64 + MPI_BSEND_OVERHEAD];
        MPI_Buffer_attach(space, sizeof space);
        if (rank == 0) MPI_Ibsend(out, 1, MPI_INT, 2, 7, WORLD, requests);
        if (rank == 0 && !wrong) MPI_Wait(requests, IGNORE);
        if (rank == 2) MPI_Recv(in, 1, MPI_INT, 0, 7, WORLD, IGNORE);
    }
    MODE("request") {
        if (rank == 0) MPI_Send(out, 1, MPI_INT, 2, 7, WORLD);
        if (rank == 2) MPI_Irecv(in, 1, MPI_INT, 0, 7, WORLD, requests);
        MPI_Barrier(WORLD);
        if (rank == 2 && !wrong) MPI_Request_free(requests);
    }
    MODE("unreceived") {
        if (rank == 0) MPI_Send(out, 1, MPI_INT, 2, 7, WORLD);
        if (rank == 2 && !wrong) MPI_Recv(in, 1, MPI_INT, 0, 7, WORLD, IGNORE);
    }
    MODE("freed") {
        if (rank == 0) {
            MPI_Isend(out, 1, MPI_INT, 2, 7, WORLD, requests);
            if (wrong) {
                MPI_Request_free(requests);
            } else {
                MPI_Cancel(requests);
                MPI_Wait(requests, IGNORE);
            }
        }
    }
    else collectives(argv);
    MPI_Finalize();
    printf("finished\n");
    return 0;
}
