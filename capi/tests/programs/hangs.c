/* Jobs that hang, or only seem to. hangs.txt says what is expected of each.
 * Usage: hangs SCENE, in a directory that it may write to. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define SCENE(name) if (!strcmp(scene, name))

static const char *scene;
static int rank, size, words[4];

/* Several times as long as the tests let a deadlock last. */
static void dawdle(void) { usleep(1200000); }

static void *compute(void *unused) {
    for (;;) pause();
    return unused;
}

static void receive(int source, int tag, MPI_Comm comm) {
    int word;
    MPI_Recv(&word, 1, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE);
}

static void give(int dest, int tag) { MPI_Send(words, 1, MPI_INT, dest, tag, WORLD); }

/* After this many, collectives on one host go through shared memory. */
static void warm_up(MPI_Comm comm) {
    for (int i = 0; i < 20; i++) MPI_Barrier(comm);
}

static pthread_t in_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, argument)) abort();
    return thread;
}

static MPI_Win window(void) {
    MPI_Win win;
    void *base;
    MPI_Win_allocate(64, 1, MPI_INFO_NULL, WORLD, &base, &win);
    return win;
}

static MPI_Group ranks_from(int first, int last) {
    MPI_Group all, some;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_range_incl(all, 1, (int[][3]){{first, last, 1}}, &some);
    return some;
}

static MPI_File open_file(const char *name) {
    MPI_File file;
    if (MPI_File_open(WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file)) abort();
    return file;
}

static MPI_Comm session_comm(MPI_Session *session) {
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    return comm;
}

static int is_asleep(pid_t process) {
    char path[32], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", process);
    FILE *stat = fopen(path, "r");
    if (!stat || fscanf(stat, "%*d %*s %c", &state) != 1) _exit(1);
    fclose(stat);
    return state == 'S';
}

/* Stops this process once it is asleep in its next call, for a while or for good. */
static void stop_soon(int for_good) {
    pid_t self = getpid();
    if (fork()) return;
    for (int naps = 0; naps < 2; usleep(100000)) naps += is_asleep(self);
    kill(self, SIGSTOP);
    close(creat("stopped", 0600));
    dawdle();
    if (!for_good) kill(self, SIGCONT);
    _exit(0);
}

/* Opening a file waits for whoever has a lease of it, as it might for a slow server. */
static void lease(const char *name, int for_good) {
    int taken[2];
    char byte = 0;
    if (pipe(taken)) abort();
    if (!fork()) {
        signal(SIGIO, SIG_IGN);
        if (fcntl(open(name, O_CREAT | O_RDWR, 0600), F_SETLEASE, F_WRLCK)) _exit(1);
        if (write(taken[1], &byte, 1) == 1) for_good ? compute(NULL) : (dawdle(), NULL);
        _exit(0);
    }
    close(taken[1]);
    if (read(taken[0], &byte, 1) != 1) abort();
}

static void *receive_from_other(void *unused) {
    receive(1 - rank, 2, WORLD);
    return unused;
}

static void *give_late(void *unused) {
    dawdle();
    give(1 - rank, 1);
    return unused;
}

static void *complete_late(void *request) {
    dawdle();
    MPI_Grequest_complete(*(MPI_Request *)request);
    return NULL;
}

static sem_t bell;

static void ring_bell(int signal) { sem_post(&bell); }
static void linger(int signal) { dawdle(); }

static void *give_when_rung(void *semaphore) {
    while (sem_wait(semaphore)) {}
    give(1 - rank, 1);
    return NULL;
}

static void *ring_late(void *unused) {
    struct timespec soon;
    sem_t never;
    sem_init(&never, 0, 0);
    clock_gettime(CLOCK_REALTIME, &soon);
    soon.tv_sec += 2;
    while (sem_timedwait(&never, &soon) && time(NULL) < soon.tv_sec) {}
    sem_post(&bell);
    return unused;
}

static void alarm_in(int microseconds, void (*handler)(int)) {
    signal(SIGALRM, handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {microseconds / 1000000, microseconds % 1000000}}, NULL);
}

static int query(void *state, MPI_Status *status) { return MPI_SUCCESS; }
static int release(void *state) { return MPI_SUCCESS; }
static int cancel(void *state, int complete) { return MPI_SUCCESS; }
static void slow_sum(void *in, void *inout, int *count, MPI_Datatype *type) { dawdle(); }

static void messages(void) {
    int next = (rank + 1) % size, before = (rank + size - 1) % size, done = 0;
    MPI_Request requests[3];
    SCENE("tags") {
        if (rank == 0) MPI_Send(words, 3, MPI_INT, 1, 8, WORLD);
        receive(1 - rank, 7, WORLD);
    }
    SCENE("sends") MPI_Send(calloc(1, 1 << 20), 1 << 20, MPI_BYTE, next, 5, WORLD);
    SCENE("flood") for (char *bytes = calloc(1, 4096);;) MPI_Send(bytes, 4096, MPI_BYTE, next, 5, WORLD);
    SCENE("chaos") {
        unsigned luck = rank * 2654435761u >> 8;
        int peer = luck % size, tag = luck % 1000;
        if (luck % 7 == 0) MPI_Barrier(WORLD);
        if (luck % 7 == 1) MPI_Sendrecv(words, 1, MPI_INT, next, 2000, words + 1, 1, MPI_INT, peer, tag, WORLD, MPI_STATUS_IGNORE);
        if (luck % 7 == 2) MPI_Probe(peer, tag, WORLD, MPI_STATUS_IGNORE);
        if (luck % 7 < 5) MPI_Ssend(words, 1, MPI_INT, peer, tag + 1000, WORLD);
        receive(peer, tag, WORLD);
    }
    SCENE("ring") receive(next, rank, WORLD);
    SCENE("itself") MPI_Ssend(words, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    SCENE("probe") MPI_Probe(next, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    SCENE("finalize") if (rank == 1) receive(MPI_ANY_SOURCE, 3, WORLD);
    SCENE("requests") {
        MPI_Irecv(&words[0], 1, MPI_INT, next, 9, WORLD, &requests[2]);
        MPI_Irecv(&words[1], 1, MPI_INT, before, 1, WORLD, &requests[0]);
        MPI_Issend(&words[2], 2, MPI_INT, next, 2, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    SCENE("halves") {
        MPI_Comm half;
        MPI_Comm_split(WORLD, rank / 2, rank, &half);
        receive(1 - rank % 2, 0, half);
    }
    SCENE("polling") {
        if (rank == 0) give(1, 5);
        if (rank == 2) MPI_Irecv(words, 1, MPI_INT, 3, 6, WORLD, requests);
        while (rank < 3 && !done && !usleep(2000)) {
            if (rank == 2) MPI_Test(requests, &done, MPI_STATUS_IGNORE);
            else MPI_Iprobe(MPI_ANY_SOURCE, 4, WORLD, &done, MPI_STATUS_IGNORE);
        }
        compute(NULL);
    }
    SCENE("some_stuck") rank < 2 ? receive(1 - rank, 0, WORLD) : (void)compute(NULL);
    SCENE("slow_rank") rank == 0 ? (dawdle(), give(1, 0)) : receive(0, 0, WORLD);
    SCENE("large") {
        /* Pieces this small make it last. */
        MPI_Datatype sparse;
        MPI_Type_vector(4 << 20, 1, 2, MPI_BYTE, &sparse);
        MPI_Type_commit(&sparse);
        char *bytes = calloc(2, 4 << 20);
        if (rank == 0) MPI_Send(bytes, 1, sparse, 1, 0, WORLD), receive(1, 1, WORLD);
        else MPI_Recv(bytes, 1, sparse, 0, 0, WORLD, MPI_STATUS_IGNORE), give(0, 1);
    }
    SCENE("cut") {
        /* Whoever runs it holds up the network between the two files. */
        MPI_Barrier(WORLD);
        if (rank == 0) close(creat("ready", 0600));
        while (rank == 0 && access("cut", F_OK)) usleep(10000);
        rank == 0 ? (give(1, 0), receive(1, 0, WORLD)) : (receive(0, 0, WORLD), give(0, 0));
    }
}

static void collectives(void) {
    MPI_Request request;
    MPI_Comm copy;
    SCENE("early_barrier") rank % 3 == 2 ? receive(0, 0, WORLD) : (void)MPI_Barrier(WORLD);
    SCENE("board") {
        warm_up(WORLD);
        if (rank == 2) receive(0, 0, WORLD);
        MPI_Allreduce(MPI_IN_PLACE, words, 1, MPI_INT, MPI_SUM, WORLD);
    }
    SCENE("two_comms") {
        MPI_Comm_dup(WORLD, &copy);
        MPI_Comm_set_name(copy, "solver");
        warm_up(copy);
        MPI_Barrier(rank == 0 ? copy : WORLD);
    }
    SCENE("roots") MPI_Bcast(words, 1, MPI_INT, 1 - rank, WORLD);
    SCENE("nonblocking") {
        if (rank == 1) receive(2, 0, WORLD);
        MPI_Ibarrier(WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    SCENE("straggler") {
        /* Rank 2 has left the reduction, and is not waited for. */
        warm_up(WORLD);
        if (rank != 1) MPI_Gatherv(words, 1, MPI_INT, words + 1, (int[]){1, 1, 1}, (int[]){0, 1, 2}, MPI_INT, 0, WORLD);
        compute(NULL);
    }
    SCENE("stopped") {
        warm_up(WORLD);
        if (rank == 1) stop_soon(1);
        /* Until then it would be a true deadlock. */
        while (rank == 0 && access("stopped", F_OK)) usleep(10000);
        receive(1 - rank, 0, WORLD);
    }
    SCENE("stopped_at_flag") {
        /* On one host, all that rank 1 waits for is then set in shared memory, and no frame flies. */
        warm_up(WORLD);
        rank == 1 ? stop_soon(0) : (void)usleep(500000);
        MPI_Barrier(WORLD);
        rank == 1 ? give(0, 0) : receive(1, 0, WORLD);
    }
    SCENE("slow_reduction") {
        MPI_Op op;
        MPI_Op_create(slow_sum, 1, &op);
        if (rank == 1) usleep(100000);
        MPI_Ireduce(words, words + 1, 1, MPI_INT, op, 0, WORLD, &request);
        /* The progress thread takes it up. */
        if (rank == 0) usleep(300000);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void windows_and_files(void) {
    MPI_Win win;
    SCENE("fence") {
        win = window();
        MPI_Win_set_name(win, "halo");
        rank == 1 ? MPI_Barrier(WORLD) : MPI_Win_fence(0, win);
    }
    SCENE("locks") {
        win = window();
        if (rank < 2) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank + 1, 0, win);
        MPI_Barrier(WORLD);
        if (rank < 2) MPI_Win_lock(MPI_LOCK_SHARED, 2 - rank, 0, win);
    }
    SCENE("held_lock") {
        win = window();
        if (rank == 2) MPI_Win_lock_all(0, win);
        MPI_Barrier(WORLD);
        if (rank == 2) compute(NULL);
        if (rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    }
    SCENE("slow_holder") {
        /* Rank 0 holds the lock that rank 1 wants, of a target that waits for both. */
        win = window();
        if (rank == 0) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, win);
        MPI_Barrier(WORLD);
        rank == 0 ? dawdle() : rank == 1 ? (void)MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, win) : (void)0;
        if (rank < 2) MPI_Win_unlock(2, win);
        MPI_Win_free(&win);
    }
    SCENE("plain_loads") {
        /* Rank 1 watches its window's memory, and calls nothing that waits. */
        volatile int *flag;
        MPI_Win_allocate(sizeof *flag, 1, MPI_INFO_NULL, WORLD, &flag, &win);
        *flag = 0;
        MPI_Win_lock_all(0, win);
        MPI_Barrier(WORLD);
        if (rank == 0) MPI_Put(&size, 1, MPI_INT, 1, 0, 1, MPI_INT, win), MPI_Win_flush(1, win);
        if (rank == 1) for (dawdle(); !*flag;) MPI_Win_sync(win);
        MPI_Win_unlock_all(win);
        MPI_Win_free(&win);
    }
    SCENE("after_traffic") {
        /* The two ends of a link must agree, whatever has crossed it. */
        enum { MOST = 2 << 20 };
        int next = (rank + 1) % size;
        char *out = calloc(1, MOST), *in;
        MPI_Request request;
        MPI_Alloc_mem(MOST, MPI_INFO_NULL, &in);
        MPI_Win_create(in, MOST, 1, MPI_INFO_NULL, WORLD, &win);
        for (int len = 2; len <= MOST; len *= 4) {
            MPI_Sendrecv(out, len, MPI_BYTE, next, 0, in, len, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Allreduce(out, in, len, MPI_BYTE, MPI_BOR, WORLD);
            MPI_Win_fence(0, win);
            MPI_Put(out, len, MPI_BYTE, next, 0, len, MPI_BYTE, win);
            MPI_Win_fence(0, win);
            MPI_Isend(out, len, MPI_BYTE, next, 1, WORLD, &request);
            MPI_Cancel(&request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        receive(next, 2, WORLD);
    }
    SCENE("epochs") {
        win = window();
        if (rank == 0) MPI_Win_post(ranks_from(1, 2), 0, win), MPI_Win_wait(win);
        else MPI_Win_start(ranks_from(rank == 1 ? 0 : 1, rank == 1 ? 0 : 1), 0, win), MPI_Win_complete(win);
    }
    SCENE("file_open") {
        if (rank == 0) MPI_Send(words, 3, MPI_INT, 3, 8, WORLD);
        rank == 3 ? receive(0, 7, WORLD) : (void)open_file("Contigs.fasta");
    }
    SCENE("file_write") {
        MPI_File file = open_file("out.dat");
        if (rank != 2) MPI_File_write_at_all(file, 4 * rank, words, 1, MPI_INT, MPI_STATUS_IGNORE);
    }
    SCENE("slow_disk") {
        if (rank == 0) lease("slow.dat", 0);
        MPI_File file = open_file("slow.dat");
        MPI_File_close(&file);
    }
    SCENE("dead_disk") {
        if (rank == 0) lease("dead.dat", 1);
        open_file("dead.dat");
    }
}

static void helpers(char *program) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other;
    sem_init(&bell, 0, 0);
    SCENE("pool") in_thread(give_when_rung, &bell), receive(1 - rank, 1, WORLD);
    SCENE("threads_joined") pthread_join(in_thread(receive_from_other, NULL), NULL);
    if (strstr(scene, "_wakes")) {
        /* Rank 0's helper is parked, but not for good. */
        sem_t *awaited = &bell;
        SCENE("threads_process_wakes") {
            awaited = mmap(NULL, sizeof bell, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
            sem_init(awaited, 1, 0);
            if (rank == 0 && !fork()) dawdle(), sem_post(awaited), _exit(0);
        }
        SCENE("threads_signal_wakes") if (rank == 0) alarm_in(1200000, ring_bell);
        SCENE("threads_timer_wakes") if (rank == 0) in_thread(ring_late, NULL);
        if (rank == 1) receive(0, 1, WORLD), give(0, 1);
        if (rank == 0) {
            pthread_t helper = in_thread(give_when_rung, awaited);
            receive(1, 1, WORLD);
            pthread_join(helper, NULL);
        }
    }
    SCENE("slow_handler") {
        /* The barrier is over while rank 1, which seems to wait in it, is in its handler. */
        warm_up(WORLD);
        rank == 1 ? alarm_in(200000, linger) : (void)usleep(400000);
        MPI_Barrier(WORLD);
        rank == 1 ? give(0, 0) : receive(1, 0, WORLD);
    }
    SCENE("threads_idle") in_thread(compute, NULL), receive(1 - rank, 1, WORLD);
    SCENE("threads_stuck") in_thread(receive_from_other, NULL), receive(1 - rank, 1, WORLD);
    if (strstr(scene, "_help")) {
        pthread_t helper = in_thread(give_late, NULL);
        receive(1 - rank, 1, WORLD);
        pthread_join(helper, NULL);
    }
    SCENE("generalised") {
        MPI_Request request, copy;
        MPI_Grequest_start(query, release, cancel, NULL, &request);
        copy = request;
        pthread_t helper = in_thread(complete_late, &copy);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        pthread_join(helper, NULL);
    }
    if (strstr(scene, "_port")) {
        if (rank == 1) MPI_Open_port(MPI_INFO_NULL, port);
        SCENE("closed_port") if (rank == 1) MPI_Close_port(port);
        receive(1 - rank, 0, WORLD);
    }
    SCENE("spawned") {
        MPI_Comm_get_parent(&other);
        if (other == MPI_COMM_NULL) {
            MPI_Comm_spawn(program, (char *[]){"spawned", NULL}, 1, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
            /* Each job in turn has nothing to do but wait for the other. */
            if (rank == 0) receive(0, 0, other), dawdle(), MPI_Send(words, 1, MPI_INT, 0, 0, other);
        } else {
            dawdle();
            MPI_Send(words, 1, MPI_INT, 0, 0, other);
            receive(0, 0, other);
        }
        MPI_Comm_disconnect(&other);
    }
}

int main(int argc, char **argv) {
    MPI_Session session;
    int level;
    scene = argv[1];
    SCENE("session") {
        MPI_Comm comm = session_comm(&session);
        if (rank == 0) MPI_Barrier(comm);
        return MPI_Session_finalize(&session);
    }
    SCENE("late_init") if (!strcmp(getenv("PMI_RANK"), "1")) compute(NULL);
    MPI_Init_thread(&argc, &argv, strncmp(scene, "threads", 7) ? MPI_THREAD_FUNNELED : MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    messages();
    collectives();
    windows_and_files();
    helpers(argv[0]);
    if (!strncmp(scene, "left_", 5)) {
        MPI_Comm comm = session_comm(&session);
        MPI_Finalize();
        if (rank == 0) receive(1, 0, comm);
        MPI_Session_finalize(&session);
        SCENE("left_running") compute(NULL);
        return 0;
    }
    SCENE("computing") compute(NULL);
    return MPI_Finalize();
}
