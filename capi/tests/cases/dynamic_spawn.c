// ranks: 1 2
/* Spawned jobs, which also meet each other, and what their failures do to the parents. */
#include "check.h"
#include <string.h>
#include <unistd.h>

enum { LARGE = 1 << 18 };

static int size_of(MPI_Comm comm)
{
    int size;

    MPI_Comm_size(comm, &size);
    return size;
}

static int rank_in(MPI_Comm comm)
{
    int rank;

    MPI_Comm_rank(comm, &rank);
    return rank;
}

/* Joins the even and the odd ranks of several jobs by their groups alone. */
static void from_groups(MPI_Comm all)
{
    int rank = rank_in(all), size = size_of(all), one = 1, sum;
    MPI_Group whole, own, other;
    MPI_Comm made;

    MPI_Comm_group(all, &whole);
    MPI_Comm_create_from_group(whole, "whole", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, made);
    CHECK(sum == size && rank_in(made) == rank, "%d ranks took part", sum);
    MPI_Comm_disconnect(&made);
    MPI_Group_range_incl(whole, 1, (int[][3]){{rank % 2, size - 1, 2}}, &own);
    MPI_Group_difference(whole, own, &other);
    MPI_Intercomm_create_from_groups(own, 0, other, 0, "halves", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, made);
    EQUAL(sum, (size + rank % 2) / 2);
    MPI_Comm_disconnect(&made);
}

/* Merges, and has everybody exchange with everybody, often enough for shared memory to be used. */
static MPI_Comm mingle(MPI_Comm inter, int high)
{
    static int out[LARGE], in[LARGE];
    MPI_Comm all;
    int i, sum, size, rank;

    MPI_Intercomm_merge(inter, high, &all);
    size = size_of(all), rank = rank_in(all);
    for (i = 1; i < size; i++) {
        out[LARGE - 1] = rank;
        MPI_Sendrecv(out, LARGE, MPI_INT, (rank + i) % size, 0, in, LARGE, MPI_INT, MPI_ANY_SOURCE, 0, all, MPI_STATUS_IGNORE);
        EQUAL(in[LARGE - 1], (rank + size - i) % size);
        MPI_Barrier(all);
    }
    for (i = 0; i < 20; i++) {
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, all);
        EQUAL(sum, size * (size - 1) / 2);
    }
    from_groups(all);
    return all;
}

/* The family (parents and first children) takes in the second children, through the parents' root. */
static void three_jobs(MPI_Comm own, MPI_Comm bridge, int high)
{
    MPI_Comm inter, all;

    MPI_Intercomm_create(own, 0, bridge, 0, 3, &inter);
    all = mingle(inter, high);
    MPI_Comm_disconnect(&all);
    MPI_Comm_disconnect(&inter);
}

static void child(MPI_Comm parent, char **argv)
{
    char port[MPI_MAX_PORT_NAME], text[MPI_MAX_OBJECT_NAME];
    MPI_Comm family, siblings;
    int *number, flag;

    MPI_Comm_get_name(parent, text, &flag);
    CHECK(!strcmp(text, "MPI_COMM_PARENT"), "the parent is called %s", text);
    if (!strcmp(argv[1], "first")) {
        CHECK(!strcmp(argv[2], "-n two words") && !argv[3], "the argument is %s", argv[2]);
        family = mingle(parent, 1);
        MPI_Open_port(MPI_INFO_NULL, port);
        if (rank_in(MPI_COMM_WORLD) == 0)
            MPI_Send(port, sizeof port, MPI_CHAR, 0, 0, parent);
        three_jobs(family, MPI_COMM_NULL, 0);
        MPI_Comm_disconnect(&family);
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &siblings);
    } else {
        MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, &number, &flag);
        CHECK(flag && *number == 7, "it is not in its parents' universe");
        MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &flag);
        EQUAL(*number, rank_in(MPI_COMM_WORLD));
        CHECK(*number == 0 || (getcwd(text, sizeof text) && !strcmp(text, "/")), "wdir was ignored");
        MPI_Bcast(port, sizeof port, MPI_CHAR, 0, parent);
        /* Without the right key it is not admitted, and neither job minds. */
        if (*number == 1) {
            char wrong[MPI_MAX_PORT_NAME], *key = strchr(strcpy(wrong, port), ':') + 1;

            *key = *key == '0' ? '1' : '0';
            MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
            FAILS(MPI_Comm_connect(wrong, MPI_INFO_NULL, 0, MPI_COMM_SELF, &siblings), MPI_ERR_PORT);
        }
        three_jobs(MPI_COMM_WORLD, parent, 1);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &siblings);
    }
    MPI_Comm_remote_size(siblings, &flag);
    EQUAL(flag, 2);
    MPI_Comm_disconnect(&siblings);
    MPI_Comm_disconnect(&parent);
    MPI_Comm_get_parent(&parent);
    EQUAL(parent, MPI_COMM_NULL);
}

int main(int argc, char **argv)
{
    char *first_words[] = {"first", "-n two words", NULL}, *second_words[] = {"second", NULL};
    char *commands[] = {argv[0], argv[0]}, **lists[] = {second_words, second_words}, port[MPI_MAX_PORT_NAME];
    int codes[2] = {-1, -1}, ones[] = {1, 1}, rank, last;
    MPI_Info hints[2] = {MPI_INFO_NULL};
    MPI_Comm first, second, family;

    if (argc == 1)
        setenv("MPIEXEC_UNIVERSE_SIZE", "7", 1);
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&first);
    if (first != MPI_COMM_NULL) {
        child(first, argv);
        return MPI_Finalize();
    }
    rank = rank_in(MPI_COMM_WORLD), last = size_of(MPI_COMM_WORLD) - 1;
    MPI_Comm_spawn(rank == last ? argv[0] : NULL, first_words, 2, MPI_INFO_NULL, last, MPI_COMM_WORLD, &first, codes);
    EQUAL(codes[0] | codes[1], MPI_SUCCESS);
    family = mingle(first, 0);
    EQUAL(size_of(family), last + 3);

    commands[0] = commands[1] = realpath(argv[0], NULL);
    MPI_Info_create(&hints[1]);
    MPI_Info_set(hints[1], "wdir", "/");
    MPI_Info_set(hints[1], "host", "localhost");
    MPI_Comm_spawn_multiple(2, commands, lists, ones, hints, 0, MPI_COMM_WORLD, &second, MPI_ERRCODES_IGNORE);
    if (rank == 0)
        MPI_Recv(port, sizeof port, MPI_CHAR, 0, 0, first, MPI_STATUS_IGNORE);
    MPI_Bcast(port, sizeof port, MPI_CHAR, rank ? MPI_PROC_NULL : MPI_ROOT, second);
    three_jobs(family, second, 0);
    MPI_Comm_disconnect(&family);
    MPI_Comm_disconnect(&second);
    MPI_Comm_disconnect(&first);

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &first, codes), MPI_ERR_SPAWN);
    CHECK(rank > 0 || codes[0] == MPI_ERR_SPAWN, "the code is %d", codes[0]);
    EQUAL(first, MPI_COMM_NULL);
    MPI_Info_set(hints[1], "hostfile", "/no/such/file");
    FAILS(MPI_Comm_spawn(commands[0], second_words, 1, hints[1], 0, MPI_COMM_WORLD, &first, codes), MPI_ERR_SPAWN);
    FAILS(MPI_Comm_spawn("true", MPI_ARGV_NULL, -1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &first, codes), rank ? MPI_ERR_SPAWN : MPI_ERR_ARG);
    return MPI_Finalize();
}
