// An error handler throws, and the program catches that around the failed call.
#include <cstdio>
#include <mpi.h>

static void thrower(MPI_Comm *, int *code, ...)
{
    throw *code;
}

int main(int argc, char **argv)
{
    MPI_Errhandler handler;

    MPI_Init(&argc, &argv);
    MPI_Comm_create_errhandler(thrower, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    try {
        MPI_Send(&argc, 1, MPI_INT, 0, -9, MPI_COMM_WORLD);
    } catch (int code) {
        std::puts(code == MPI_ERR_TAG ? "caught" : "wrong class");
    }
    return MPI_Finalize();
}
