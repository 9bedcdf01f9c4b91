// ranks: 2 3
/* Ports, names and MPI_Comm_join within one job, and how each fails. */
#include "check.h"
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static int rank, size;

/* Rank 0 is alone on its side. */
static void use(MPI_Comm inter, int others)
{
    int sum;

    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, inter);
    EQUAL(sum, rank ? 1 : others);
    EQUAL(MPI_Comm_disconnect(&inter), MPI_SUCCESS);
    EQUAL(inter, MPI_COMM_NULL);
}

static void join(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t length = sizeof address;
    int own = socket(AF_UNIX, SOCK_STREAM, 0), pair[2];
    char byte = 0;
    MPI_Comm inter;

    if (rank == 0) {
        /* The kernel chooses a name. */
        EQUAL(bind(own, (struct sockaddr *)&address, sizeof address.sun_family), 0);
        EQUAL(listen(own, 1), 0);
        getsockname(own, (struct sockaddr *)&address, &length);
        MPI_Send(&address, length, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        own = accept(own, NULL, NULL);
    } else {
        MPI_Status status;

        MPI_Recv(&address, length, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, MPI_BYTE, &pair[0]);
        EQUAL(connect(own, (struct sockaddr *)&address, pair[0]), 0);
    }
    EQUAL(MPI_Comm_join(own, &inter), MPI_SUCCESS);
    CHECK(write(own, "x", 1) == 1 && read(own, &byte, 1) == 1 && byte == 'x', "the socket was left with %d", byte);
    use(inter, 1);

    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    close(pair[1]);
    FAILS(MPI_Comm_join(pair[0], &inter), MPI_ERR_OTHER);
    FAILS(MPI_Comm_join(-1, &inter), MPI_ERR_ARG);
}

int main(void)
{
    char port[MPI_MAX_PORT_NAME], service[32], directory[] = "/tmp/weft-names-test-XXXXXX", inner[64];
    MPI_Comm side, inter;
    MPI_Info hurry;
    pid_t launcher = getppid();

    /* The ranks have one parent. */
    sprintf(directory + strlen(directory) - 6, "%06x", (unsigned)launcher & 0xffffff);
    setenv("WEFT_NAME_DIRECTORY", directory, 1);
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split(MPI_COMM_WORLD, rank > 0, 0, &side);
    MPI_Comm_get_parent(&inter);
    EQUAL(inter, MPI_COMM_NULL);
    MPI_Info_create(&hurry);
    MPI_Info_set(hurry, "timeout", "0.02");
    strcpy(service, "ocean/model");

    if (rank == 0) {
        mkdir(directory, 0700);
        MPI_Open_port(MPI_INFO_NULL, port);
        FAILS(MPI_Comm_accept(port, hurry, 0, side, &inter), MPI_ERR_PORT);
        EQUAL(MPI_Publish_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    EQUAL(MPI_Lookup_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
    FAILS(MPI_Publish_name(service, MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    /* A caller that has given up is not the one that is accepted later. */
    if (rank > 0)
        FAILS(MPI_Comm_connect(port, hurry, 0, side, &inter), MPI_ERR_PORT);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        EQUAL(MPI_Comm_accept(port, MPI_INFO_NULL, 0, side, &inter), MPI_SUCCESS);
    else
        EQUAL(MPI_Comm_connect(rank == size - 1 ? port : NULL, MPI_INFO_NULL, size - 2, side, &inter), MPI_SUCCESS);
    use(inter, size - 1);

    FAILS(MPI_Unpublish_name(service, MPI_INFO_NULL, port), rank ? MPI_ERR_SERVICE : MPI_SUCCESS);
    FAILS(MPI_Close_port(port), rank ? MPI_ERR_PORT : MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    FAILS(MPI_Lookup_name(service, MPI_INFO_NULL, port), MPI_ERR_NAME);
    FAILS(MPI_Comm_connect(port, MPI_INFO_NULL, 1, MPI_COMM_WORLD, &inter), MPI_ERR_PORT);
    FAILS(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter), MPI_ERR_PORT);
    FAILS(MPI_Comm_connect("nonsense", MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter), MPI_ERR_PORT);
    FAILS(MPI_Comm_connect(NULL, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter), rank ? MPI_ERR_PORT : MPI_ERR_ARG);
    FAILS(MPI_Comm_connect(port, MPI_INFO_NULL, size, MPI_COMM_WORLD, &inter), MPI_ERR_ROOT);
    inter = MPI_COMM_WORLD;
    FAILS(MPI_Comm_disconnect(&inter), MPI_ERR_COMM);

    if (rank < 2)
        join();
    if (rank == 0) {
        sprintf(inner, "%s/weft-names-%u", directory, (unsigned)geteuid());
        CHECK(!rmdir(inner) && !rmdir(directory), "files were left in %s", inner);
    }
    MPI_Info_free(&hurry);
    MPI_Comm_free(&side);
    return MPI_Finalize();
}
