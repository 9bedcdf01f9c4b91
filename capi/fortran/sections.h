/* The buffers of mpi_f08, which may be array sections with gaps. */

enum { MOST_DIMENSIONS = 15 };

/* How gfortran passes a TYPE(*), DIMENSION(..), from version 8 on. */
struct array {
    char *base;
    size_t offset, element_size;
    int version;
    signed char rank, type;
    short attribute;
    /* The bytes in one unit of stride. */
    ptrdiff_t span;
    struct {
        ptrdiff_t stride, lower, upper;
    } dimensions[];
};

bool has_gaps(const struct array *);
int refuse_gaps(const char *function, int owner, const char *argument);

/* The array itself if it has no gaps, and otherwise a copy that has none. */
void *to_copy(const struct array *);
void free_copy(const struct array *, void *copy);
/* Stores the copy in the array, and frees it. */
void from_copy(const struct array *, void *copy);

/* What C must be given in order to reach `count` items of a datatype in an array. */
struct view {
    void *base;
    MPI_Count count;
    MPI_Datatype type;
    bool is_made;
    /* Why there is no such datatype, if there is none. */
    const char *misfit;
};

void to_view(struct view *, const struct array *, MPI_Count count, int datatype);
void free_view(struct view *);
int refuse_view(const char *function, int owner, const char *argument, const struct view *);
