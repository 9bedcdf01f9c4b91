/* Attributes, generalised requests, and the predefined callbacks. */
#include "binding.h"

/* What the C library is told of an attribute's value: that it is an integer. */
enum { FORTRAN = 1 };

typedef void copy_procedure(int *object, int *key, MPI_Aint *extra, MPI_Aint *in, MPI_Aint *out, int *flag,
                            int *ierror);
typedef void delete_procedure(int *object, int *key, MPI_Aint *value, MPI_Aint *extra, int *ierror);

static int call_copy(void *procedure, int object, int key, void *state, int language, void *old, void *new,
                     int *flag)
{
    MPI_Aint extra = (MPI_Aint)state, in = (MPI_Aint)old;
    int code = MPI_SUCCESS;
    ((copy_procedure *)procedure)(&object, &key, &extra, &in, new, flag, &code);
    return code;
}

/* A callback with default integers uses the low half of each value. */
static int call_narrow_copy(void *procedure, int object, int key, void *state, int language, void *old,
                            void *new, int *flag)
{
    MPI_Aint out = 0;
    int code = call_copy(procedure, object, key, state, language, old, &out, flag);
    *(void **)new = (int)out == (int)(MPI_Aint)old ? old : (void *)(MPI_Aint)(int)out;
    return code;
}

static int call_delete(void *procedure, int object, int key, int language, void *old, void *state)
{
    MPI_Aint extra = (MPI_Aint)state, value = (MPI_Aint)old;
    int code = MPI_SUCCESS;
    ((delete_procedure *)procedure)(&object, &key, &value, &extra, &code);
    return code;
}

#define ATTRIBUTES(Kind, Handle)                                                                          \
    int create_##Kind##_key(MPI_##Kind##_copy_attr_function *copy,                                        \
                            MPI_##Kind##_delete_attr_function *delete, int *key, MPI_Aint extra)          \
    {                                                                                                     \
        int code = MPI_##Kind##_create_keyval(copy, delete, key, (void *)extra);                          \
        return code ? code : MPII_Keyval_set_proxy(*key, call_copy, call_delete);                         \
    }                                                                                                     \
    int set_##Kind##_attribute(Handle object, int key, MPI_Aint value)                                    \
    {                                                                                                     \
        return MPII_##Kind##_set_attr(object, key, (void *)value, FORTRAN);                               \
    }                                                                                                     \
    int get_##Kind##_attribute(Handle object, int key, MPI_Aint *value, int *flag)                        \
    {                                                                                                     \
        return MPII_##Kind##_get_attr(object, key, value, flag, FORTRAN);                                 \
    }

ATTRIBUTES(Comm, MPI_Comm)
ATTRIBUTES(Type, MPI_Datatype)
ATTRIBUTES(Win, MPI_Win)

int create_narrow_key(MPI_Copy_function *copy, MPI_Delete_function *delete, int *key, int extra)
{
    int code = MPI_Keyval_create(copy, delete, key, (void *)(MPI_Aint)extra);
    return code ? code : MPII_Keyval_set_proxy(*key, call_narrow_copy, call_delete);
}

int set_narrow_attribute(MPI_Comm comm, int key, int value)
{
    return set_Comm_attribute(comm, key, value);
}

int get_narrow_attribute(MPI_Comm comm, int key, int *value, int *flag)
{
    MPI_Aint wide;
    int code = get_Comm_attribute(comm, key, &wide, flag);
    if (!code && *flag)
        *value = (int)wide;
    return code;
}

/* The callbacks get the program's own variable, since programs count in it. */
struct request {
    void (*query)(MPI_Aint *extra, MPI_Status *, int *ierror);
    void (*free)(MPI_Aint *extra, int *ierror);
    void (*cancel)(MPI_Aint *extra, int *is_complete, int *ierror);
    MPI_Aint *extra;
};

static int call_query(void *state, MPI_Status *status)
{
    struct request *request = state;
    int code = MPI_SUCCESS;
    request->query(request->extra, status, &code);
    return code;
}

static int call_free(void *state)
{
    struct request *request = state;
    int code = MPI_SUCCESS;
    request->free(request->extra, &code);
    free(request);
    return code;
}

static int call_cancel(void *state, int is_complete)
{
    struct request *request = state;
    int code = MPI_SUCCESS;
    request->cancel(request->extra, &is_complete, &code);
    return code;
}

int start_request(MPI_Grequest_query_function *query, MPI_Grequest_free_function *release,
                  MPI_Grequest_cancel_function *cancel, MPI_Aint *extra, MPI_Request *handle)
{
    struct request *request = allocate(1, sizeof *request);
    *request = (struct request){(void *)query, (void *)release, (void *)cancel, extra};
    int code = MPI_Grequest_start(call_query, call_free, call_cancel, request, handle);
    if (code)
        free(request);
    return code;
}

/* The library declines conversion functions and calls no extent function, so none needs a proxy. */
int register_datarep(const char *name, MPI_Datarep_conversion_function *read,
                     MPI_Datarep_conversion_function *write, MPI_Datarep_extent_function *extent, MPI_Aint extra)
{
    return MPI_Register_datarep(name, read, write, extent, (void *)extra);
}

static void duplicate(int *object, int *key, void *extra, MPI_Aint *in, MPI_Aint *out, int *flag, int *ierror)
{
    *out = *in, *flag = true, *ierror = MPI_SUCCESS;
}

static void duplicate_narrow(int *object, int *key, void *extra, int *in, int *out, int *flag, int *ierror)
{
    *out = *in, *flag = true, *ierror = MPI_SUCCESS;
}

static void copy_nothing(int *object, int *key, void *extra, void *in, void *out, int *flag, int *ierror)
{
    *flag = false, *ierror = MPI_SUCCESS;
}

static void delete_nothing(int *object, int *key, void *value, void *extra, int *ierror)
{
    *ierror = MPI_SUCCESS;
}

static void convert_nothing(void) {}

#ifdef MPICH_ABI
#define CALLBACK(body, lower, upper) \
    EXPORT_SPELLINGS(body, #lower, #upper) EXPORT_SPELLINGS(body, "p" #lower, "P" #upper) \
    EXPORT(body, "__mpi_f08_callbacks_MOD_" #lower)
#else
#define CALLBACK(body, lower, upper) EXPORT_SPELLINGS(body, #lower, #upper)
#endif

CALLBACK(duplicate, mpi_comm_dup_fn, MPI_COMM_DUP_FN)
CALLBACK(duplicate, mpi_type_dup_fn, MPI_TYPE_DUP_FN)
CALLBACK(duplicate, mpi_win_dup_fn, MPI_WIN_DUP_FN)
CALLBACK(duplicate_narrow, mpi_dup_fn, MPI_DUP_FN)
CALLBACK(copy_nothing, mpi_comm_null_copy_fn, MPI_COMM_NULL_COPY_FN)
CALLBACK(copy_nothing, mpi_type_null_copy_fn, MPI_TYPE_NULL_COPY_FN)
CALLBACK(copy_nothing, mpi_win_null_copy_fn, MPI_WIN_NULL_COPY_FN)
CALLBACK(copy_nothing, mpi_null_copy_fn, MPI_NULL_COPY_FN)
CALLBACK(delete_nothing, mpi_comm_null_delete_fn, MPI_COMM_NULL_DELETE_FN)
CALLBACK(delete_nothing, mpi_type_null_delete_fn, MPI_TYPE_NULL_DELETE_FN)
CALLBACK(delete_nothing, mpi_win_null_delete_fn, MPI_WIN_NULL_DELETE_FN)
CALLBACK(delete_nothing, mpi_null_delete_fn, MPI_NULL_DELETE_FN)
CALLBACK(convert_nothing, mpi_conversion_fn_null, MPI_CONVERSION_FN_NULL)
CALLBACK(convert_nothing, mpi_conversion_fn_null_c, MPI_CONVERSION_FN_NULL_C)
