/* MPICH's MPIX_ routines, which a program may need in order to be loaded. */
#include "binding.h"

#include <stdio.h>

#define EXPORT_MODERN_EXTENSION(body, name) EXPORT(body, "mpix_" name "_") EXPORT(body, "pmpixr_" name "_")
#define EXPORT_EXTENSION(body, lower, upper) \
    EXPORT_CLASSIC(body, mpix_##lower, MPIX_##upper) EXPORT_MODERN_EXTENSION(body, #lower "_f08")

static void no_gpu(int *answer)
{
    if (answer)
        *answer = false;
}

static void no_gpu_of_type(int *type, int *answer, int *ierror)
{
    no_gpu(answer);
    if (ierror)
        *ierror = MPI_SUCCESS;
}

EXPORT_EXTENSION(no_gpu, query_cuda_support, QUERY_CUDA_SUPPORT)
EXPORT_EXTENSION(no_gpu, query_hip_support, QUERY_HIP_SUPPORT)
EXPORT_EXTENSION(no_gpu, query_ze_support, QUERY_ZE_SUPPORT)
EXPORT_EXTENSION(no_gpu_of_type, gpu_query_support, GPU_QUERY_SUPPORT)

/* The table has no parameters for these, so there is no ierror to set. */
static void lack(const char *name)
{
    fprintf(stderr, "weft: the program called MPIX_%s, an extension of MPICH's that Weft does not have\n", name);
    PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_UNSUPPORTED_OPERATION);
}

#define LACKING(name, lower, upper)              \
    static void lack_##name(void)                \
    {                                            \
        lack(#name);                             \
    }                                            \
    EXPORT_EXTENSION(lack_##name, lower, upper)  \
    EXPORT_MODERN_EXTENSION(lack_##name, #lower "_f08ts")
#include <lacking.h>
