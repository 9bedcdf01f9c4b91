/* What the generated shims and the adapters share. Fortran passes every argument by its address,
 * and each string's length after all the others. */
#include <mpi.h>

#include <private.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

/* Fortran's reductions and error handlers are called as C's are, and read a handle's low half. */
#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || __SIZEOF_POINTER__ != 8
#error "the Fortran bindings need a 64-bit, little-endian machine"
#endif

#include "exports.h"
#include "sentinels.h"

#pragma GCC visibility push(hidden)

/* Handles. Fortran's integer is C's value, which always fits. */

#define TO_HANDLE(kind, integer) ((MPI_##kind)(uintptr_t)(uint32_t)(integer))
#define TO_INTEGER(handle) ((int)(uintptr_t)(handle))
/* The place may be a constant, as in MPI_Type_commit(MPI_REAL). */
#define FROM_HANDLE(handle, place) (*(place) != TO_INTEGER(handle) ? *(place) = TO_INTEGER(handle) : 0)

/* An array of handles for C. Requests, datatypes and hints have the same representation. */
struct handles {
    MPI_Request *all;
    size_t count;
    MPI_Request few[64];
};

void to_handles(struct handles *, const int *integers, MPI_Count count);
void free_handles(struct handles *);
/* Frees them too. */
void from_handles(struct handles *, int *integers);

enum side { SOURCES, DESTINATIONS };

int count_peers(int comm);
int count_neighbors(int comm, enum side);
bool is_root(int root, MPI_Comm);

/* Strings */

enum { LONGEST_TEXT = MPI_MAX_LIBRARY_VERSION_STRING };

/* One string, or the first of an array. */
struct chars {
    char *start;
    size_t length;
};

/* A C string without the trailing blanks, for the caller to free. */
char *to_text(const char *start, size_t length);
/* The same without the leading ones either. */
char *to_word(const char *start, size_t length);
void from_text(const char *text, char *start, size_t length);

/* The rest */

static inline int from_index(int index)
{
    return index == MPI_UNDEFINED ? index : index + 1;
}

void from_indices(int code, const int *count, int *indices);
/* Ends the job if there is no memory. */
void *allocate(size_t count, size_t size);

#include "sections.h"

#include <adapters.h>

#pragma GCC visibility pop
