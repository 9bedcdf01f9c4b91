#include "binding.h"

/* Linkers prefer initialised data to a common block, so that no other library gets a copy of its
 * own. They warn unless it is aligned as far as any compiler would. */
#define SHARED __attribute__((section(".data"), aligned(64)))

SHARED struct buffers mpipriv1_;
SHARED struct results mpipriv2_;
SHARED struct words mpiprivc_;
SHARED int unweighted, weights_empty, automatic;
SHARED int f08_bottom, f08_in_place, f08_automatic, f08_codes, f08_unweighted, f08_weights_empty;
SHARED char f08_argv, f08_argvs;
/* In MPICH's ABI the C library has these. */
#ifndef MPICH_ABI
SHARED MPI_Status f08_status, f08_statuses;
#endif

__attribute__((constructor)) static void tell_c(void)
{
    MPI_F_STATUS_IGNORE = (int *)&mpipriv1_.status;
    MPI_F_STATUSES_IGNORE = (int *)&mpipriv2_.statuses;
#ifndef MPICH_ABI
    MPI_F08_STATUS_IGNORE = &f08_status;
    MPI_F08_STATUSES_IGNORE = &f08_statuses;
#endif
}

void *to_buffer(void *buffer)
{
    if (buffer == &mpipriv1_.in_place || buffer == &f08_in_place)
        return MPI_IN_PLACE;
    if (buffer == &mpipriv1_.bottom || buffer == &f08_bottom)
        return MPI_BOTTOM;
    return buffer == &automatic || buffer == &f08_automatic ? MPI_BUFFER_AUTOMATIC : buffer;
}

/* Programs mix the two up, which C's equal constants forgive. */
MPI_Status *to_status(void *status)
{
    if (status == &mpipriv1_.status || status == &f08_status)
        return MPI_STATUS_IGNORE;
    return status == &mpipriv2_.statuses || status == &f08_statuses ? MPI_STATUSES_IGNORE : status;
}

int *to_weights(int *weights)
{
    if (weights == &unweighted || weights == &f08_unweighted)
        return MPI_UNWEIGHTED;
    return weights == &weights_empty || weights == &f08_weights_empty ? MPI_WEIGHTS_EMPTY : weights;
}

int *to_codes(int *codes)
{
    return codes == &mpipriv2_.codes || codes == &f08_codes ? MPI_ERRCODES_IGNORE : codes;
}

bool is_no_arguments(const char *words)
{
    return words == &mpiprivc_.argv || words == &mpiprivc_.argvs || words == &f08_argv ||
           words == &f08_argvs;
}

void from_detached(void *place)
{
    void **address = place;
    if (*address == MPI_BUFFER_AUTOMATIC)
        *address = &f08_automatic;
}

/* By the exported names, since a program may have given a function another address. */
PUBLIC void no_conversion(void) __asm__("mpi_conversion_fn_null_");
PUBLIC void no_large_conversion(void) __asm__("mpi_conversion_fn_null_c_");

void *to_procedure(void *procedure)
{
    return procedure == no_conversion || procedure == no_large_conversion ? NULL : procedure;
}
