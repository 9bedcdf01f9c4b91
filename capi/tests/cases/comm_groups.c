// ranks: 5
// Groups: the order of each constructor's result, the caller's rank in it, and bad arguments.
#include "members.h"

static int rank, size;

/* The group has these world ranks, and is then freed. */
#define HOLDS(group, ...) holds(&group, (int[]){__VA_ARGS__, -1}, __LINE__)

static void holds(MPI_Group *group, const int *want, int line)
{
    int list[MOST], count = members(*group, list), own, expected = MPI_UNDEFINED;

    for (int i = 0; i < count; i++) {
        CHECK(list[i] == want[i], "line %d: member %d is %d", line, i, list[i]);
        expected = want[i] == rank ? i : expected;
    }
    MPI_Group_rank(*group, &own);
    CHECK(want[count] == -1 && own == expected, "line %d: rank %d of %d", line, own, count);
    OK(MPI_Group_free(group));
    CHECK(*group == MPI_GROUP_NULL, "line %d: the handle is not null", line);
}

int main(void)
{
    MPI_Group world, a, b, made;
    int result, out[3];

    begin(&rank, &size);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 3, (int[]){4, 1, 2}, &a);
    MPI_Group_incl(world, 3, (int[]){2, 0, 4}, &b);
    MPI_Group_union(a, b, &made), HOLDS(made, 4, 1, 2, 0);
    MPI_Group_intersection(b, a, &made), HOLDS(made, 2, 4);
    MPI_Group_difference(a, b, &made), HOLDS(made, 1);
    MPI_Group_excl(a, 1, (int[]){1}, &made), HOLDS(made, 4, 2);
    MPI_Group_excl(a, 0, NULL, &made), HOLDS(made, 4, 1, 2);
    MPI_Group_union(MPI_GROUP_EMPTY, b, &made), HOLDS(made, 2, 0, 4);
    MPI_Group_range_incl(world, 2, (int[][3]){{4, 0, -3}, {0, 3, 2}}, &made), HOLDS(made, 4, 1, 0, 2);
    MPI_Group_range_excl(world, 1, (int[][3]){{1, 4, 2}}, &made), HOLDS(made, 0, 2, 4);
    MPI_Group_difference(a, a, &made);
    CHECK(made == MPI_GROUP_EMPTY, "an empty group is not MPI_GROUP_EMPTY");
    HOLDS(made, -1);

    MPI_Group_translate_ranks(a, 3, (int[]){0, MPI_PROC_NULL, 1}, b, out);
    EQUAL(out[0], 2); EQUAL(out[1], MPI_PROC_NULL); EQUAL(out[2], MPI_UNDEFINED);
    MPI_Group_compare(a, b, &result); EQUAL(result, MPI_UNEQUAL);
    MPI_Group_incl(world, 3, (int[]){1, 2, 4}, &made);
    MPI_Group_compare(a, made, &result); EQUAL(result, MPI_SIMILAR);
    MPI_Group_union(world, a, &made);
    MPI_Group_compare(world, MPI_Group_fromint(MPI_Group_toint(made)), &result);
    EQUAL(result, MPI_IDENT);

    FAILS(MPI_Group_incl(a, 2, ((int[]){1, 1}), &made), MPI_ERR_RANK);
    FAILS(MPI_Group_excl(a, 1, (int[]){3}, &made), MPI_ERR_RANK);
    FAILS(MPI_Group_incl(a, -1, out, &made), MPI_ERR_ARG);
    FAILS(MPI_Group_translate_ranks(a, 1, (int[]){-1}, b, out), MPI_ERR_RANK);
    FAILS(MPI_Group_range_incl(a, 1, ((int[][3]){{0, 1, 0}}), &made), MPI_ERR_ARG);
    FAILS(MPI_Group_range_incl(a, 1, ((int[][3]){{2, 0, 1}}), &made), MPI_ERR_ARG);
    FAILS(MPI_Group_range_excl(a, 1, ((int[][3]){{0, 2147483647, 1}}), &made), MPI_ERR_RANK);
    FAILS(MPI_Group_size(MPI_GROUP_NULL, out), MPI_ERR_GROUP);
    made = a;
    MPI_Group_free(&a);
    FAILS(MPI_Group_size(made, out), MPI_ERR_GROUP);
    MPI_Finalize();
    return 0;
}
