// ranks: 2
// memory: 9G
// One message of 4 GiB + 3 bytes arrives whole and nothing after it is changed. Its status
// gives the full length as an MPI_Count, and MPI_UNDEFINED where an int cannot hold it.
// Neither side needs 64 MiB beyond its buffer.
enum { WHOLE_GIBS = 4, TAIL = 3 };
#include "large_send.h"
