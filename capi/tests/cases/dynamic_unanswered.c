// ranks: 1
/* With no hint, the setting says how long MPI_Comm_connect waits for a port that nobody answers. */
#include "check.h"

int main(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter = MPI_COMM_SELF;

    setenv("WEFT_PORT_TIMEOUT", "20ms", 1);
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Open_port(MPI_INFO_NULL, port);
    FAILS(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter), MPI_ERR_PORT);
    EQUAL(inter, MPI_COMM_NULL);
    MPI_Close_port(port);
    return MPI_Finalize();
}
