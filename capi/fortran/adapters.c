/* The routines of table/fortran/adapted.api that need no callbacks. */
#include "binding.h"

#include <limits.h>

int start(void)
{
    return MPI_Init(NULL, NULL);
}

int start_threads(int required, int *provided)
{
    return MPI_Init_thread(NULL, NULL, required, provided);
}

/* The call itself is the point: the compiler must assume that it uses the buffer. */
void keep_in_memory(void *buffer) {}

int create_environment(MPI_Info *info)
{
    return MPI_Info_create_env(0, NULL, info);
}

/* Lengths count no terminator in Fortran. This makes room in C for as much as `place` can take, and
 * turns `length` into C's. Zero only asks for the length, and a negative one is for C to refuse. */
static char *make_room(const struct chars *place, int *length)
{
    if (*length > 0) {
        size_t most = place->length < INT_MAX ? place->length : INT_MAX - 1;
        *length = ((size_t)*length < most ? *length : (int)most) + 1;
    }
    return allocate(*length > 0 ? *length : 1, 1);
}

static void hand_back(const char *text, int c_length, struct chars *place, int *length)
{
    if (*length > 0)
        from_text(text, place->start, place->length);
    *length = c_length - 1;
}

int get_hint(MPI_Info info, const char *key, int length, struct chars *value, int *flag)
{
    int room = length;
    char *text = make_room(value, &room);
    int code = MPI_Info_get(info, key, room > 0 ? room - 1 : room, text, flag);
    if (!code && *flag)
        from_text(text, value->start, value->length);
    free(text);
    return code;
}

int get_measured_hint(MPI_Info info, const char *key, int *length, struct chars *value, int *flag)
{
    int room = *length;
    char *text = make_room(value, &room);
    int code = MPI_Info_get_string(info, key, &room, text, flag);
    if (!code && *flag)
        hand_back(text, room, value, length);
    free(text);
    return code;
}

int get_pset(MPI_Session session, MPI_Info info, int n, int *length, struct chars *name)
{
    int room = *length;
    char *text = make_room(name, &room);
    int code = MPI_Session_get_nth_pset(session, info, n, &room, text);
    if (!code)
        hand_back(text, room, name, length);
    free(text);
    return code;
}

static char *word_at(const struct chars *words, size_t index)
{
    return to_word(words->start + index * words->length, words->length);
}

/* Every `step`th word from `first` up to a blank one, as a list that ends with a null pointer. */
static char **to_arguments(const struct chars *words, size_t first, size_t step)
{
    size_t count = 0;
    for (bool more = !is_no_arguments(words->start); more; count += more) {
        char *word = word_at(words, first + count * step);
        more = *word;
        free(word);
    }
    char **list = allocate(count + 1, sizeof *list);
    for (size_t i = 0; i < count; i++)
        list[i] = word_at(words, first + i * step);
    list[count] = NULL;
    return list;
}

static void free_arguments(char **list)
{
    for (char **word = list; word && *word; word++)
        free(*word);
    free(list);
}

/* Only the root's arguments mean anything, so no others are read. */
int spawn(const struct chars *command, const struct chars *arguments, int ranks, MPI_Info info, int root,
          MPI_Comm comm, MPI_Comm *new, int *codes)
{
    bool is_read = is_root(root, comm);
    char *program = is_read ? word_at(command, 0) : NULL;
    char **list = is_read ? to_arguments(arguments, 0, 1) : NULL;
    int code = MPI_Comm_spawn(program, list, ranks, info, root, comm, new, codes);
    free_arguments(list);
    free(program);
    return code;
}

int spawn_several(int count, const struct chars *commands, const struct chars *arguments, const int *ranks,
                  const MPI_Info *infos, int root, MPI_Comm comm, MPI_Comm *new, int *codes)
{
    size_t read = is_root(root, comm) && count > 0 ? count : 0;
    char **programs = allocate(read, sizeof *programs), ***lists = allocate(read, sizeof *lists);
    for (size_t i = 0; i < read; i++) {
        programs[i] = word_at(commands, i);
        lists[i] = to_arguments(arguments, i, read);
    }
    int code = MPI_Comm_spawn_multiple(count, programs, lists, ranks, infos, root, comm, new, codes);
    for (size_t i = 0; i < read; i++) {
        free(programs[i]);
        free_arguments(lists[i]);
    }
    free(programs);
    free(lists);
    return code;
}
