#ifndef FORMS_H
#define FORMS_H

#include "check.h"

enum { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };
static int form;

/* RUN(Bcast, Ibcast, , ...): a collective in the present form. The third argument may be _c. */
#define RUN(name, iname, width, ...)                                           \
    do {                                                                       \
        MPI_Request request;                                                   \
        if (form == BLOCKING) {                                                \
            MPI_##name##width(__VA_ARGS__);                                    \
        } else if (form == NONBLOCKING) {                                      \
            MPI_##iname##width(__VA_ARGS__, &request);                         \
            MPI_Wait(&request, MPI_STATUS_IGNORE);                             \
        } else {                                                               \
            MPI_##name##_init##width(__VA_ARGS__, MPI_INFO_NULL, &request);    \
            MPI_Start(&request);                                               \
            MPI_Wait(&request, MPI_STATUS_IGNORE);                             \
            MPI_Request_free(&request);                                        \
        }                                                                      \
    } while (0)

/* EACH(count, got, want): got equals want for every i below count. */
#define EACH(count, got, want) \
    for (int i = 0; i < (count); i++) \
        CHECK((got) == (want), "form %d, i = %d: %s is %d, not %d", form, i, #got, (got), (want))

#endif
