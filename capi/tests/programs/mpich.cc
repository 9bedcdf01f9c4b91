// What a program built with MPICH's header and C++ bindings needs beyond the standard ABI.
#include "../cases/check.h"
#include <cstring>

static int deleted;

static int copy_next(const MPI::Comm &comm, int, void *, void *in, void *out, bool &flag)
{
    EQUAL(comm.Get_size(), 2);
    *static_cast<char **>(out) = static_cast<char *>(in) + 1;
    flag = true;
    return MPI_SUCCESS;
}

static int count_deletion(MPI::Comm &comm, int, void *, void *extra)
{
    *static_cast<int *>(extra) += comm.Get_size();
    return MPI_SUCCESS;
}

static void attributes()
{
    char text[] = "ab", *found;
    int key = MPI::Comm::Create_keyval(copy_next, count_deletion, &deleted), plain, flag;

    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &plain, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, plain, text);
    MPI::COMM_WORLD.Set_attr(key, text);
    MPI::Intracomm copy = MPI::COMM_WORLD.Dup();
    EQUAL(copy.Get_attr(key, &found) && found == text + 1, true);
    MPI_Comm_get_attr(copy, plain, &found, &flag);
    EQUAL(flag && found == text, true);
    copy.Free();
    EQUAL(deleted, 2);
}

static void append_digit(const void *in, void *inout, int len, const MPI::Datatype &type)
{
    EQUAL(len == 1 && type == MPI::INT, true);
    *static_cast<int *>(inout) += 10 * *static_cast<const int *>(in);
}

static void operations()
{
    int digit = MPI::COMM_WORLD.Get_rank() + 1, number;
    MPI::Op op;

    op.Init(append_digit, false);
    MPI::COMM_WORLD.Allreduce(&digit, &number, 1, MPI::INT, op);
    EQUAL(number, 12);
    op.Free();
}

static int heard;

static void hear(MPI::Comm &, int *code, ...)
{
    heard = *code;
}

static void errors()
{
    char text[MPI_MAX_ERROR_STRING];
    int len, thrown = 0;
    MPI::Intracomm comm = MPI::COMM_WORLD.Dup();

    comm.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
    try {
        comm.Send(&len, 1, MPI::INT, 0, -9);
    } catch (MPI::Exception &error) {
        thrown = error.Get_error_class();
    }
    EQUAL(thrown, MPI_ERR_TAG);

    // A function that Weft lacks finds its communicator's handler.
    comm.Set_errhandler(MPI::Comm::Create_errhandler(hear));
    FAILS(MPIX_Stream_send(&len, 1, MPI_INT, 0, 0, comm, 0, 0), MPI_ERR_UNSUPPORTED_OPERATION);
    EQUAL(heard, MPI_ERR_UNSUPPORTED_OPERATION);
    MPI_Error_string(heard, text, &len);
    CHECK(std::strstr(text, "MPIX_Stream_send"), "the message is %s", text);
}

static void statuses_and_weights()
{
    MPI_Status status = MPI_Status(), copy;
    MPI_Fint fortran[MPI_F_STATUS_SIZE];
    MPI_Count count;
    MPI_Comm graph;
    int flag, in, out;

    status.MPI_TAG = 7;
    MPI_Status_set_cancelled(&status, 1);
    MPI_Status_set_elements_x(&status, MPI_BYTE, 5LL << 32 | 3);
    EQUAL(status.count_lo == 3 && status.count_hi_and_cancelled == 11, true);
    MPI_Status_c2f(&status, fortran);
    EQUAL(fortran[MPI_F_TAG], 7);
    MPI_Status_f2c(fortran, &copy);
    MPI_Get_elements_x(&copy, MPI_BYTE, &count);
    EQUAL(count, 5LL << 32 | 3);

    for (int weighted = 0; weighted < 2; weighted++) {
        int *weights = weighted ? MPI_WEIGHTS_EMPTY : MPI_UNWEIGHTED;
        MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 0, NULL, weights, 0, NULL, weights, MPI_INFO_NULL, 0, &graph);
        MPI_Dist_graph_neighbors_count(graph, &in, &out, &flag);
        EQUAL(flag, weighted);
    }
}

static void removed_functions()
{
    MPI_Datatype vector;
    MPI_Aint extent, lower, upper;

    MPI_Type_hvector(2, 1, -16, MPI_INT, &vector);
    MPI_Type_extent(vector, &extent);
    MPI_Type_lb(vector, &lower);
    MPI_Type_ub(vector, &upper);
    EQUAL(lower == -16 && upper == 4 && extent == 20, true);
}

static void half_precision()
{
    unsigned short one = 0x3c00, sum;

    MPI_Allreduce(&one, &sum, 1, MPIX_C_FLOAT16, MPI_SUM, MPI_COMM_WORLD);
    EQUAL(sum, 0x4000);
}

int main()
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int len, major, minor;
    MPI_Info fortran;

    MPI::Init();
    MPI_Get_library_version(version, &len);
    CHECK(std::strncmp(version, "Weft", 4) == 0, "the library is %s", version);
    MPI_Abi_get_version(&major, &minor);
    EQUAL(major == -1 && minor == -1, true);
    MPI_Abi_get_fortran_info(&fortran);
    EQUAL(fortran, MPI_INFO_NULL);
    attributes();
    operations();
    errors();
    statuses_and_weights();
    removed_functions();
    half_precision();
    MPI::Finalize();
}
