/* The names under which a function of the same file is exported. All else is hidden. */

#define PUBLIC __attribute__((visibility("default")))

#define EXPORT(body, symbol) EXPORT_COUNTED(body, symbol, __COUNTER__)
#define EXPORT_COUNTED(body, symbol, count) EXPORT_NUMBERED(body, symbol, count)
#define EXPORT_NUMBERED(body, symbol, number) \
    PUBLIC extern __typeof__(body) export_##number __asm__(symbol) __attribute__((alias(#body)));

/* Compilers and their options differ in how they spell an external name. */
#define EXPORT_CLASSIC(body, lower, upper) \
    EXPORT_SPELLINGS(body, #lower, #upper) EXPORT_SPELLINGS(body, "p" #lower, "P" #upper)
#define EXPORT_SPELLINGS(body, lower, upper) \
    EXPORT(body, lower) EXPORT(body, lower "_") EXPORT(body, lower "__") EXPORT(body, upper)

#ifdef MPICH_ABI
#define EXPORT_MODERN(body, name) EXPORT(body, "mpi_" #name "_") EXPORT(body, "pmpir_" #name "_")
#else
#define EXPORT_MODERN(body, name) EXPORT(body, "mpi_" #name "_") EXPORT(body, "pmpi_" #name "_")
#endif
