/* The constants that Fortran passes as the addresses of special variables. */

/* The common blocks of sentinels.inc, with MPICH's names and layout. */
PUBLIC extern struct buffers {
    int bottom, in_place;
    MPI_Status status;
} mpipriv1_;
PUBLIC extern struct results {
    MPI_Status statuses;
    int codes;
} mpipriv2_;
PUBLIC extern struct words {
    char argvs, argv;
} mpiprivc_;
PUBLIC extern int unweighted __asm__("mpifcmb5_");
PUBLIC extern int weights_empty __asm__("mpifcmb9_");
PUBLIC extern int automatic __asm__("mpifcmba_");

/* The variables of mpi_f08, by the names that Weft's module and MPICH's give them. */
#ifdef MPICH_ABI
#define MODERN(name, mpichs) name __asm__(mpichs)
#else
#define MODERN(name, mpichs) name __asm__("weft_" #name)
#endif
#define LINK_CONSTANT "__mpi_f08_link_constants_MOD_"

PUBLIC extern int MODERN(f08_bottom, "MPIR_F08_MPI_BOTTOM");
PUBLIC extern int MODERN(f08_in_place, "MPIR_F08_MPI_IN_PLACE");
PUBLIC extern int MODERN(f08_automatic, LINK_CONSTANT "mpi_buffer_automatic");
PUBLIC extern int MODERN(f08_codes, LINK_CONSTANT "mpi_errcodes_ignore");
PUBLIC extern int MODERN(f08_unweighted, LINK_CONSTANT "mpi_unweighted");
PUBLIC extern int MODERN(f08_weights_empty, LINK_CONSTANT "mpi_weights_empty");
PUBLIC extern char MODERN(f08_argv, LINK_CONSTANT "mpi_argv_null");
PUBLIC extern char MODERN(f08_argvs, LINK_CONSTANT "mpi_argvs_null");
PUBLIC extern MPI_Status MODERN(f08_status, "MPIR_F08_MPI_STATUS_IGNORE_OBJ");
PUBLIC extern MPI_Status MODERN(f08_statuses, "MPIR_F08_MPI_STATUSES_IGNORE_OBJ");

#pragma GCC visibility push(hidden)

void *to_buffer(void *buffer);
MPI_Status *to_status(void *status);
int *to_weights(int *weights);
int *to_codes(int *codes);
void *to_procedure(void *procedure);
bool is_no_arguments(const char *words);
/* Turns C's constant at `place` into Fortran's. */
void from_detached(void *place);

#pragma GCC visibility pop
