/* What only programs built with MPICH import: its modules' procedures and data. */
#include "binding.h"

/* Tools in C recognise Fortran's constants by these. */
PUBLIC void *MPIR_F_MPI_BOTTOM = &mpipriv1_.bottom, *MPIR_F_MPI_IN_PLACE = &mpipriv1_.in_place,
            *MPIR_F_MPI_UNWEIGHTED = &unweighted, *MPIR_F_MPI_WEIGHTS_EMPTY = &weights_empty,
            *MPIR_F_MPI_BUFFER_AUTOMATIC = &automatic, *MPI_F_ERRCODES_IGNORE = &mpipriv2_.codes,
            *MPI_F_ARGV_NULL = &mpiprivc_.argv, *MPI_F_ARGVS_NULL = &mpiprivc_.argvs;
PUBLIC int MPIR_F_NeedInit = false;

static void initialise(void) {}
EXPORT(initialise, "mpirinitf_")
EXPORT(initialise, "mpirinitc_")

#define TYPES "__mpi_f08_types_MOD_"

#define PREDEFINED(name, value) PUBLIC const int __mpi_f08_compile_constants_MOD_##name = value;
#include <handles.h>
PREDEFINED(mpi_lb, 0x4c000010)
PREDEFINED(mpi_ub, 0x4c000011)

static int equal(const int *left, const int *right)
{
    return *left == *right;
}

static int unequal(const int *left, const int *right)
{
    return *left != *right;
}

/* What gfortran knows of a type, for polymorphic variables. */
struct type {
    int hash;
    size_t size;
    const struct type *extends;
    const void *initial;
    void (*copy)(const void *from, void *to);
    void *finalise, *deallocate;
};

/* SELECT TYPE cannot name these types, so their hashes need only differ. */
#define TYPE_IN(module, name, c_type)                                                 \
    PUBLIC c_type __##module##_MOD___def_init_##module##_##name;                      \
    PUBLIC void __##module##_MOD___copy_##module##_##name(const void *from, void *to) \
    {                                                                                 \
        *(c_type *)to = *(const c_type *)from;                                        \
    }                                                                                 \
    PUBLIC struct type __##module##_MOD___vtab_##module##_##name = {                  \
        .hash = __COUNTER__ + 1,                                                      \
        .size = sizeof(c_type),                                                       \
        .initial = &__##module##_MOD___def_init_##module##_##name,                    \
        .copy = __##module##_MOD___copy_##module##_##name};
#define TYPE(name, c_type) TYPE_IN(mpi_constants, name, c_type) TYPE_IN(mpi_f08_types, name, c_type)

#define COMPARISON(body, prefix, kind, name)                  \
    EXPORT(body, "__mpi_constants_MOD_" kind name)            \
    EXPORT(body, TYPES prefix kind "_" name)                  \
    EXPORT(body, TYPES prefix kind "_f08_" name "_f")         \
    EXPORT(body, TYPES prefix kind "_f_" name "_f08")
#define COMPARED(prefix, kind) COMPARISON(equal, prefix, kind, "eq") COMPARISON(unequal, prefix, kind, "neq")
#define HANDLE(kind) TYPE(Mpi_##kind, int) COMPARED("mpi_", #kind)

HANDLE(comm) HANDLE(datatype) HANDLE(errhandler) HANDLE(file) HANDLE(group) HANDLE(info)
HANDLE(message) HANDLE(op) HANDLE(request) HANDLE(session) HANDLE(win)
TYPE(Mpix_stream, int) COMPARED("mpix_", "stream")
TYPE(Mpi_status, MPI_Status)

static void copy_status(const MPI_Status *from, MPI_Status *to, int *ierror)
{
    *to = *from;
    if (ierror)
        *ierror = MPI_SUCCESS;
}

EXPORT(copy_status, TYPES "mpi_status_f2f08")
EXPORT(copy_status, TYPES "pmpi_status_f2f08")
EXPORT(copy_status, TYPES "mpi_status_f082f")
EXPORT(copy_status, TYPES "pmpi_status_f082f")

#define SIZE(bytes)                                                \
    static void size_##bytes(const void *x, int *size, int *ierror) \
    {                                                              \
        *size = bytes;                                             \
        if (ierror)                                                \
            *ierror = MPI_SUCCESS;                                 \
    }
#define SIZEOF(bytes, classic, modern)                                \
    EXPORT(size_##bytes, "__mpi_sizeofs_MOD_mpi_sizeof_" classic)     \
    EXPORT(size_##bytes, "__mpi_sizeofs_MOD_mpi_sizeof_" classic "v") \
    EXPORT(size_##bytes, TYPES "mpi_sizeof_" modern)

SIZE(1) SIZE(2) SIZE(4) SIZE(8) SIZE(16) SIZE(32)
SIZEOF(1, "ch1", "character") SIZEOF(4, "l4", "logical")
SIZEOF(1, "i1", "xint8") SIZEOF(2, "i2", "xint16") SIZEOF(4, "i4", "xint32") SIZEOF(8, "i8", "xint64")
SIZEOF(4, "r4", "xreal32") SIZEOF(8, "r8", "xreal64")
SIZEOF(8, "cx8", "xcomplex32") SIZEOF(16, "cx16", "xcomplex64")
EXPORT(size_16, TYPES "mpi_sizeof_xreal128")
EXPORT(size_32, TYPES "mpi_sizeof_xcomplex128")
