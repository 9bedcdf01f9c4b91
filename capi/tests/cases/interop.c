// ranks: 1
/* Handles and statuses for Fortran, and what the ABI says of itself. */
#include "check.h"
#include <string.h>

#define BOTH_WAYS(Kind, handle) EQUAL(MPI_##Kind##_f2c(MPI_##Kind##_c2f(handle)), handle)

static void has(MPI_Info info, const char *key, const char *want)
{
    char value[16] = "";
    int length = sizeof value, flag;

    MPI_Info_get_string(info, key, &length, value, &flag);
    CHECK(flag && !strcmp(value, want), "%s is '%s'", key, value);
}

int main(void)
{
    MPI_Info info;
    MPI_Comm comm;
    MPI_Request request;
    MPI_Status status, back;
    MPI_F08_status modern[2];
    MPI_Fint old[2][MPI_F_STATUS_SIZE];
    short truth[2] = {-1, -1}, falsehood = -1;
    int value = 0, count;

    MPI_Abi_get_info(&info);
    has(info, "mpi_aint_size", "8");
    has(info, "mpi_count_size", "8");
    has(info, "mpi_offset_size", "8");
    MPI_Info_free(&info);
    MPI_Abi_get_fortran_info(&info);
    has(info, "mpi_logical_size", "4");
    has(info, "mpi_double_precision_size", "8");
    has(info, "mpi_integer8_supported", "true");
    MPI_Abi_get_fortran_booleans(2, truth, &falsehood, &value);
    CHECK(value && truth[0] == 1 && truth[1] == -1 && !falsehood, "true is %d", truth[0]);

    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    FAILS(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI);
    FAILS(MPI_Abi_set_fortran_booleans(2, truth, &falsehood), MPI_ERR_ABI);
    FAILS(MPI_Abi_get_fortran_booleans(3, truth, &falsehood, &value), MPI_ERR_ARG);

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Irecv(&value, 1, MPI_INT, 0, 9, comm, &request);
    BOTH_WAYS(Comm, comm);
    BOTH_WAYS(Request, request);
    BOTH_WAYS(Info, info);
    BOTH_WAYS(Errhandler, MPI_ERRORS_RETURN);
    BOTH_WAYS(File, MPI_FILE_NULL);
    BOTH_WAYS(Group, MPI_GROUP_EMPTY);
    BOTH_WAYS(Message, MPI_MESSAGE_NO_PROC);
    BOTH_WAYS(Op, MPI_SUM);
    BOTH_WAYS(Session, MPI_SESSION_NULL);
    BOTH_WAYS(Type, MPI_INT);
    BOTH_WAYS(Win, MPI_WIN_NULL);

    MPI_Send(&value, 1, MPI_INT, 0, 9, comm);
    MPI_Wait(&request, &status);
    MPI_Status_c2f(&status, old[0]);
    EQUAL(old[0][MPI_F_TAG], 9);
    MPI_Status_f2f08(old[0], &modern[0]);
    MPI_Status_f082c(&modern[0], &back);
    MPI_Status_c2f08(&back, &modern[1]);
    MPI_Status_f082f(&modern[1], old[1]);
    memset(&back, 0, sizeof back);
    MPI_Status_f2c(old[1], &back);
    MPI_Get_count(&back, MPI_INT, &count);
    EQUAL(count, 1);
    EQUAL(back.MPI_TAG, 9);
    FAILS(MPI_Status_c2f(MPI_STATUS_IGNORE, old[0]), MPI_ERR_ARG);
    MPI_Comm_free(&comm);
    MPI_Info_free(&info);
    return MPI_Finalize();
}
