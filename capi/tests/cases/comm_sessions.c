// ranks: 1 3
// A program that never calls MPI_Init opens sessions from several threads, and one after another.
#include <pthread.h>
#include <string.h>

#include "sessions.h"

static MPI_Session heard_of;
static int heard;

static void record(MPI_Session *session, int *code, ...)
{
    heard_of = *session;
    heard = *code;
}

static void *twice(void *tag)
{
    use_a_session(tag);
    use_a_session(tag);
    return NULL;
}

int main(void)
{
    char text[MPI_MAX_PSET_NAME_LEN], *tags[] = {"a", "b", "c"};
    int i, flag, length = 0;
    MPI_Errhandler handler;
    MPI_Session session;
    pthread_t threads[3];
    MPI_Group group;
    MPI_Info info;
    MPI_Comm own;

    for (i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, twice, tags[i]);
    for (i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);

    MPI_Session_create_errhandler(record, &handler);
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "many");
    FAILS(MPI_Session_init(info, handler, &session), MPI_ERR_ARG);
    EQUAL(heard_of, MPI_SESSION_NULL);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_FUNNELED");
    MPI_Session_init(info, handler, &session);
    MPI_Session_get_info(session, &info);
    MPI_Info_get(info, "thread_level", 99, text, &flag);
    EQUAL(strcmp(text, "MPI_THREAD_FUNNELED"), 0);
    MPI_Initialized(&flag);
    EQUAL(flag, 0);

    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &i);
    EQUAL(i, 2);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &length, NULL);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &length, text);
    EQUAL(strcmp(text, "mpi://SELF"), 0);
    MPI_Session_get_pset_info(session, text, &info);
    MPI_Info_get(info, "mpi_size", 99, text, &flag);
    EQUAL(strcmp(text, "1"), 0);
    FAILS(MPI_Group_from_session_pset(session, "mpi://NOWHERE", &group), MPI_ERR_ARG);
    EQUAL(heard_of, session);
    EQUAL(MPI_Session_call_errhandler(session, MPI_ERR_IO), MPI_SUCCESS);
    EQUAL(heard, MPI_ERR_IO);
    MPI_Session_finalize(&session);

    own = open_on("mpi://self", "own", &session);
    MPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN);
    FAILS(MPI_Comm_set_errhandler(own, handler), MPI_ERR_ARG);
    FAILS(MPI_Comm_compare(own, MPI_COMM_WORLD, &i), MPI_ERR_COMM);
    MPI_Session_finalize(&session);
    return MPI_Errhandler_free(&handler);
}
