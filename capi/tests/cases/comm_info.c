// ranks: 2
// Info objects and a program's own error codes work at any time, and communicators keep their hints.
#include <string.h>
#include <unistd.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD
#define SAME(got, want) CHECK(strcmp(got, want) == 0, "\"%s\" is not \"%s\"", got, want)

static char text[2 * MPI_MAX_INFO_VAL];

static const char *get(MPI_Info info, const char *key)
{
    int flag, room = sizeof text;

    EQUAL(MPI_Info_get_string(info, key, &room, text, &flag), MPI_SUCCESS);
    return flag ? text : "none";
}

static void objects(void)
{
    char *words[] = {"prog", "a", "b"};
    MPI_Info info, copy;
    int n = 0, flag;

    MPI_Info_create_env(3, words, &info);
    SAME(get(info, "argv"), "a b");
    MPI_Info_free(&info);
    SAME(get(MPI_INFO_ENV, "maxprocs"), "2");

    MPI_Info_create(&info);
    MPI_Info_set(info, "z", "old");
    MPI_Info_set(info, "gone", "");
    MPI_Info_set(info, "a", "\xff");
    MPI_Info_set(info, "z", "value");
    MPI_Info_delete(info, "gone");
    MPI_Info_dup(info, &copy);
    MPI_Info_free(&info);
    MPI_Info_get_string(copy, "z", &n, NULL, &flag);
    EQUAL(n, 6);
    n = 3;
    MPI_Info_get_string(copy, "z", &n, text, &flag);
    SAME(text, "va");
    MPI_Info_get(copy, "z", 3, text, &flag);
    SAME(text, "val");
    SAME(get(copy, "a"), "\xff");
    MPI_Info_get_nkeys(copy, &n);
    EQUAL(n, 2);
    MPI_Info_get_nthkey(copy, 0, text);
    SAME(text, "z");
    MPI_Info_free(&copy);
}

static int last_used(void)
{
    int *last, flag;

    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &flag);
    return *last;
}

int main(int argc, char **argv)
{
    int class, code, length;
    MPI_Info info, used;
    MPI_Comm copy;

    objects();
    MPI_Add_error_class(&class);
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);

    MPI_Add_error_code(class, &code);
    EQUAL(last_used(), class);
    FAILS(code, class);
    MPI_Add_error_string(code, "mine");
    MPI_Error_string(code, text, &length);
    SAME(text, "mine");
    FAILS(MPI_Add_error_code(code, &length), MPI_ERR_ARG);
    FAILS(MPI_Add_error_string(MPI_ERR_IO, "no"), MPI_ERR_ARG);
    FAILS(MPI_Remove_error_class(class), MPI_ERR_ARG);
    FAILS(MPI_Remove_error_code(code), MPI_ERR_ARG);
    EQUAL(MPI_Remove_error_string(code), MPI_SUCCESS);
    EQUAL(MPI_Remove_error_code(code), MPI_SUCCESS);
    EQUAL(MPI_Remove_error_class(class), MPI_SUCCESS);
    EQUAL(last_used(), MPI_ERR_LASTCODE);

    MPI_Info_create(&info);
    memset(text, 'x', sizeof text - 1);
    FAILS(MPI_Info_set(info, text, "v"), MPI_ERR_INFO_KEY);
    FAILS(MPI_Info_set(info, "k", text), MPI_ERR_INFO_VALUE);
    FAILS(MPI_Info_delete(info, "k"), MPI_ERR_INFO_NOKEY);
    FAILS(MPI_Info_get_nthkey(info, 0, text), MPI_ERR_ARG);
    FAILS(MPI_Info_set(MPI_INFO_NULL, "k", "v"), MPI_ERR_INFO);

    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Info_set(info, "unheard_of", "true");
    MPI_Comm_set_info(WORLD, info);
    MPI_Comm_get_info(WORLD, &used);
    SAME(get(used, "mpi_assert_no_any_tag"), "true");
    SAME(get(used, "unheard_of"), "none");
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_get_info(copy, &used);
    SAME(get(used, "mpi_assert_no_any_tag"), "false");
    MPI_Comm_dup_with_info(WORLD, info, &copy);
    MPI_Comm_get_info(copy, &used);
    SAME(get(used, "mpi_assert_no_any_tag"), "true");
    MPI_Finalize();
    objects();
    /* After MPI_Finalize, the launcher accepts an exit that skips the exit handlers. */
    _exit(0);
}
