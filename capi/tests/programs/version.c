/* Prints the library's version, with no mpi.h. With -DLIBRARY it is another MPI to link that to. */
#include <stdio.h>

int MPI_Get_library_version(char *version, int *length);

#ifdef LIBRARY
int MPI_Get_library_version(char *version, int *length)
{
    *length = sprintf(version, "another MPI");
    return 0;
}
#else
int main(void)
{
    char version[8192];
    int length;

    return MPI_Get_library_version(version, &length) || puts(version) < 0;
}
#endif
