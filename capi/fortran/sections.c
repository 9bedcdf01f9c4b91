#include "binding.h"

#include <stdio.h>
#include <string.h>

/* An array as runs of adjacent bytes. With no levels it is a single run. */
struct layout {
    ptrdiff_t run, bytes;
    int depth;
    struct level {
        ptrdiff_t count, step;
    } levels[MOST_DIMENSIONS];
};

/* Returns whether there are gaps. Only then is the layout complete. */
static bool measure(const struct array *array, struct layout *layout)
{
    ptrdiff_t size = array->element_size;
    layout->run = layout->bytes = size;
    layout->depth = 0;
    for (int i = 0; i < array->rank; i++) {
        ptrdiff_t count = array->dimensions[i].upper - array->dimensions[i].lower + 1;
        ptrdiff_t step = array->dimensions[i].stride * (array->span > size ? array->span : size);
        /* It is empty, or of assumed size. */
        if (count <= 0 || size == 0)
            return false;
        layout->bytes *= count;
        if (layout->depth == 0 && step == layout->run)
            layout->run *= count;
        else if (count > 1)
            layout->levels[layout->depth++] = (struct level){count, step};
    }
    return layout->depth > 0;
}

bool has_gaps(const struct array *array)
{
    struct layout layout;
    return measure(array, &layout);
}

enum direction { GATHER, SCATTER };

/* Copies the first `depth` levels, and returns where in the copy that ends. */
static char *move(const struct layout *layout, int depth, char *place, char *copy, enum direction direction)
{
    struct level level = layout->levels[depth - 1];
    for (ptrdiff_t i = 0; i < level.count; i++, place += level.step) {
        if (depth > 1) {
            copy = move(layout, depth - 1, place, copy, direction);
        } else {
            memcpy(direction == GATHER ? copy : place, direction == GATHER ? place : copy, layout->run);
            copy += layout->run;
        }
    }
    return copy;
}

/* A buffer for receiving is copied too, since a call may fill only part of it. */
void *to_copy(const struct array *array)
{
    struct layout layout;
    if (!measure(array, &layout))
        return to_buffer(array->base);
    char *copy = allocate(layout.bytes, 1);
    move(&layout, layout.depth, array->base, copy, GATHER);
    return copy;
}

void free_copy(const struct array *array, void *copy)
{
    if (copy != array->base && has_gaps(array))
        free(copy);
}

void from_copy(const struct array *array, void *copy)
{
    struct layout layout;
    if (copy != array->base && measure(array, &layout)) {
        move(&layout, layout.depth, array->base, copy, SCATTER);
        free(copy);
    }
}

/* The type of the first `count` items, of which each run holds `in_run`: so many whole slices of the
 * outermost level, then so many of the next, and so on down to single items. */
static MPI_Datatype describe(const struct layout *layout, MPI_Count in_run, MPI_Count count, MPI_Datatype item)
{
    enum { MOST = MOST_DIMENSIONS + 1 };
    MPI_Datatype slices[MOST], parts[MOST], whole;
    MPI_Count items[MOST] = {in_run}, lengths[MOST], places[MOST], place = 0;
    int depth = layout->depth;

    PMPI_Type_contiguous_c(in_run, item, &slices[0]);
    for (int i = 1; i < depth; i++) {
        struct level level = layout->levels[i - 1];
        PMPI_Type_create_hvector_c(level.count, 1, level.step, slices[i - 1], &slices[i]);
        items[i] = items[i - 1] * level.count;
    }
    for (int part = 0; part < depth; part++) {
        int i = depth - 1 - part;
        MPI_Count taken = count / items[i];
        PMPI_Type_create_hvector_c(taken, 1, layout->levels[i].step, slices[i], &parts[part]);
        lengths[part] = 1, places[part] = place;
        place += taken * layout->levels[i].step;
        count %= items[i];
    }
    parts[depth] = item, lengths[depth] = count, places[depth] = place;
    PMPI_Type_create_struct_c(depth + 1, lengths, places, parts, &whole);
    PMPI_Type_commit(&whole);
    for (int i = 0; i < depth; i++) {
        PMPI_Type_free(&slices[i]);
        PMPI_Type_free(&parts[i]);
    }
    return whole;
}

void to_view(struct view *view, const struct array *array, MPI_Count count, int datatype)
{
    MPI_Datatype item = TO_HANDLE(Datatype, datatype);
    MPI_Count lower, extent, first, length;
    struct layout layout;

    *view = (struct view){to_buffer(array->base), count, item, false, NULL};
    /* Bad arguments are for C's function to refuse. */
    if (!measure(array, &layout) || count <= 0 || item == MPI_DATATYPE_NULL ||
        PMPI_Type_get_extent_c(item, &lower, &extent) || PMPI_Type_get_true_extent_c(item, &first, &length) ||
        length == 0)
        return;
    if (first < 0 || first + length > extent || layout.run % extent != 0) {
        view->misfit = "and items of the datatype would lie across them";
    } else if (count > layout.bytes / extent) {
        view->misfit = "and is too small for the count";
    } else {
        view->type = describe(&layout, layout.run / extent, count, item);
        view->count = 1;
        view->is_made = true;
    }
}

void free_view(struct view *view)
{
    if (view->is_made)
        PMPI_Type_free(&view->type);
}

static int refuse(const char *function, int owner, const char *argument, const char *why)
{
    char text[256];
    snprintf(text, sizeof text, "%s is an array section with gaps, %s; pass a contiguous array", argument, why);
    return MPII_Raise(function, owner, MPI_ERR_BUFFER, text);
}

int refuse_gaps(const char *function, int owner, const char *argument)
{
    return refuse(function, owner, argument, "which this call cannot go on using after it returns");
}

int refuse_view(const char *function, int owner, const char *argument, const struct view *view)
{
    return refuse(function, owner, argument, view->misfit);
}
