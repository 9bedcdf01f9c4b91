// ranks: 1 2
// Attributes' callbacks may call MPI, fail, or free their key, and run at the start of MPI_Finalize.
#include <string.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD

static char deleted[32];
static int refusal, other_key;

static int next(MPI_Comm comm, int key, void *extra, void *in, void *out, int *flag)
{
    (void)comm, (void)key;
    EQUAL(extra, &refusal);
    *(char **)out = (char *)in + 1;
    *flag = 1;
    return refusal;
}

/* Values point to letters, and each deletion notes its letter. */
static int note(MPI_Comm comm, int key, void *value, void *extra)
{
    int flag;
    void *seen;

    MPI_Comm_get_attr(comm, key, &seen, &flag);
    CHECK(flag && seen == value, "the value is gone before its callback");
    if (extra && refusal)
        return refusal;
    strncat(deleted, value, 1);
    return MPI_SUCCESS;
}

static int meddle(MPI_Comm comm, int key, void *value, void *extra)
{
    MPI_Comm same = comm;

    note(comm, key, value, extra);
    EQUAL(MPI_Comm_delete_attr(comm, key), MPI_SUCCESS);
    EQUAL(MPI_Comm_delete_attr(comm, other_key), MPI_SUCCESS);
    FAILS(MPI_Comm_free(&same), MPI_ERR_COMM);
    return MPI_Comm_free_keyval(&key);
}

static int at_finalize(MPI_Comm comm, int key, void *value, void *extra)
{
    int finalized;

    MPI_Finalized(&finalized);
    EQUAL(finalized, 0);
    EQUAL(MPI_Barrier(WORLD), MPI_SUCCESS);
    note(comm, key, value, extra);
    return *(char *)value == 'b' ? MPI_ERR_IO : MPI_SUCCESS;
}

static int note_type(MPI_Datatype type, int key, void *value, void *extra)
{
    (void)type, (void)key, (void)extra;
    strncat(deleted, value, 1);
    return MPI_SUCCESS;
}

static void expect(const char *letters)
{
    CHECK(strcmp(deleted, letters) == 0, "deleted \"%s\", not \"%s\"", deleted, letters);
    deleted[0] = 0;
}

static int letter(MPI_Comm comm, int key)
{
    char *value;
    int flag;

    EQUAL(MPI_Attr_get(comm, key, &value, &flag), MPI_SUCCESS);
    return flag ? *value : 0;
}

int main(int argc, char **argv)
{
    int same, shifted, uncopied, meddling, type_key, key, stale, flag, i;
    MPI_Comm comm, copy;
    MPI_Datatype type;
    char *value;

    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Keyval_create(MPI_DUP_FN, note, &same, NULL);
    MPI_Comm_create_keyval(next, note, &shifted, &refusal);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &uncopied, NULL);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Attr_put(comm, same, "x");
    MPI_Attr_put(comm, same, "s");
    expect("x");
    MPI_Comm_set_attr(comm, shifted, "ab");
    MPI_Comm_set_attr(comm, uncopied, "u");
    MPI_Comm_dup(comm, &copy);
    EQUAL(letter(copy, same), 's');
    EQUAL(letter(copy, shifted), 'b');
    EQUAL(letter(copy, uncopied), 0);
    MPI_Comm_free(&copy);
    expect("bs");
    MPI_Comm_split(comm, 0, 0, &copy);
    EQUAL(letter(copy, same), 0);
    MPI_Comm_free(&copy);

    /* A failure loses nothing, and what had been copied is deleted. */
    refusal = MPI_ERR_QUOTA;
    copy = WORLD;
    FAILS(MPI_Comm_dup(comm, &copy), MPI_ERR_QUOTA);
    EQUAL(copy, MPI_COMM_NULL);
    expect("s");
    refusal = -77;
    FAILS(MPI_Comm_set_attr(comm, shifted, "z"), MPI_ERR_OTHER);
    FAILS(MPI_Comm_free(&comm), MPI_ERR_OTHER);
    EQUAL(letter(comm, shifted), 'a');
    refusal = 0;

    /* A freed key lasts as long as its attributes. */
    stale = shifted;
    MPI_Comm_free_keyval(&shifted);
    EQUAL(shifted, MPI_KEYVAL_INVALID);
    shifted = stale;
    EQUAL(MPI_Comm_free_keyval(&shifted), MPI_SUCCESS);
    other_key = same;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, meddle, &meddling, NULL);
    MPI_Comm_set_attr(comm, meddling, "m");
    EQUAL(MPI_Comm_free(&comm), MPI_SUCCESS);
    expect("msa");
    FAILS(MPI_Comm_free_keyval(&stale), MPI_ERR_KEYVAL);
    FAILS(MPI_Comm_set_attr(WORLD, stale, NULL), MPI_ERR_KEYVAL);
    FAILS(MPI_Comm_set_attr(WORLD, meddling, NULL), MPI_ERR_KEYVAL);
    FAILS(MPI_Comm_set_attr(WORLD, MPI_TAG_UB, NULL), MPI_ERR_KEYVAL);
    FAILS(MPI_Comm_delete_attr(WORLD, MPI_TAG_UB), MPI_ERR_KEYVAL);

    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, note_type, &type_key, NULL);
    FAILS(MPI_Comm_set_attr(WORLD, type_key, NULL), MPI_ERR_KEYVAL);
    FAILS(MPI_Type_get_attr(MPI_INT, MPI_TAG_UB, &value, &flag), MPI_ERR_KEYVAL);
    MPI_Type_set_attr(MPI_INT, type_key, "t");
    MPI_Type_dup(MPI_INT, &type);
    MPI_Type_get_attr(type, type_key, &value, &flag);
    CHECK(flag && *value == 't', "the duplicate type has no attribute");
    MPI_Type_free(&type);
    expect("t");

    for (i = 0; i < 4; i++) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, &key, NULL);
        MPI_Comm_set_attr(i < 3 ? MPI_COMM_SELF : WORLD, key, &"abcw"[i]);
        MPI_Comm_free_keyval(&key);
    }
    FAILS(MPI_Finalize(), MPI_ERR_IO);
    expect("cbawt");
    MPI_Finalized(&flag);
    EQUAL(flag, 1);
    return 0;
}
