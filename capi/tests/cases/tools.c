// ranks: 1
/* The tool interface: the settings as control variables, and the errors of what there is none of. */
#include "check.h"
#include <string.h>

static void controls(void)
{
    int all, categories, seen = 0, category, members, indices[64], i, found, length, bind;
    char name[64];
    MPI_Datatype type;

    MPI_T_cvar_get_num(&all);
    MPI_T_category_get_num(&categories);
    for (category = 0; category < categories; category++) {
        length = sizeof name;
        EQUAL(MPI_T_category_get_info(category, name, &length, NULL, NULL, &members, &i, NULL), MPI_SUCCESS);
        EQUAL(i, 0);
        MPI_T_category_get_index(name, &found);
        EQUAL(found, category);
        EQUAL(MPI_T_category_get_cvars(category, 64, indices), MPI_SUCCESS);
        for (i = 0; i < members; i++, seen++) {
            length = sizeof name;
            MPI_T_cvar_get_info(indices[i], name, &length, NULL, &type, NULL, NULL, NULL, &bind, NULL);
            EQUAL(length, strlen(name) + 1);
            CHECK(type == MPI_CHAR && bind == MPI_T_BIND_NO_OBJECT, "%s is no plain string", name);
            MPI_T_cvar_get_index(name, &found);
            EQUAL(found, indices[i]);
        }
        MPI_T_category_get_num_events(category, &i);
        EQUAL(i, 0);
        EQUAL(MPI_T_category_get_pvars(category, 0, NULL), MPI_SUCCESS);
    }
    CHECK(all > 0 && seen == all, "the categories hold %d of %d", seen, all);
    length = 5;
    MPI_T_cvar_get_info(0, name, &length, NULL, NULL, NULL, NULL, &i, NULL, NULL);
    CHECK(!strcmp(name, "WEFT") && length > 5 && i > 1, "a short name is %s", name);
    EQUAL(MPI_T_cvar_get_info(all, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL), MPI_T_ERR_INVALID_INDEX);
    EQUAL(MPI_T_category_get_categories(-1, 0, NULL), MPI_T_ERR_INVALID_INDEX);
    EQUAL(MPI_T_category_get_events(categories, 0, NULL), MPI_T_ERR_INVALID_INDEX);
    EQUAL(MPI_T_cvar_get_index("none", &i), MPI_T_ERR_INVALID_NAME);
    EQUAL(MPI_T_cvar_get_num(NULL), MPI_T_ERR_INVALID);
    EQUAL(MPI_T_category_changed(&i), MPI_SUCCESS);
}

static void none(void)
{
    MPI_T_pvar_session session, freed;
    MPI_T_pvar_handle handle = MPI_T_PVAR_HANDLE_NULL;
    MPI_T_event_registration event = 0;
    MPI_T_cb_safety safety = MPI_T_CB_REQUIRE_NONE;
    MPI_Info info;
    MPI_Count time;
    int counts[3] = {1, 1, 1}, i, n;

    MPI_T_pvar_get_num(&counts[0]);
    MPI_T_event_get_num(&counts[1]);
    MPI_T_source_get_num(&counts[2]);
    EQUAL(counts[0] | counts[1] | counts[2], 0);
    MPI_T_pvar_session_create(&session);
    {
        int fine[] = {MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES), MPI_T_pvar_stop(session, MPI_T_PVAR_ALL_HANDLES),
                      MPI_T_pvar_reset(session, MPI_T_PVAR_ALL_HANDLES)};
        int no_index[] = {MPI_T_pvar_get_info(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0),
                          MPI_T_pvar_handle_alloc(session, 0, NULL, &handle, &n),
                          MPI_T_source_get_info(0, 0, 0, 0, 0, 0, 0, 0, 0), MPI_T_source_get_timestamp(0, &time),
                          MPI_T_event_get_info(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0),
                          MPI_T_event_handle_alloc(0, NULL, MPI_INFO_NULL, &event)};
        int no_handle[] = {MPI_T_enum_get_info(MPI_T_ENUM_NULL, &n, 0, 0), MPI_T_enum_get_item(MPI_T_ENUM_NULL, 0, &n, 0, 0),
                           MPI_T_pvar_start(session, handle), MPI_T_pvar_handle_free(session, &handle),
                           MPI_T_pvar_read(session, MPI_T_PVAR_ALL_HANDLES, &n), MPI_T_pvar_write(session, handle, &n),
                           MPI_T_pvar_readreset(session, handle, &n), MPI_T_event_handle_free(event, 0, 0),
                           MPI_T_event_handle_get_info(event, &info), MPI_T_event_handle_set_info(event, MPI_INFO_NULL),
                           MPI_T_event_register_callback(event, safety, MPI_INFO_NULL, 0, 0),
                           MPI_T_event_callback_get_info(event, safety, &info),
                           MPI_T_event_callback_set_info(event, safety, MPI_INFO_NULL),
                           MPI_T_event_set_dropped_handler(event, 0), MPI_T_event_read(0, 0, &n), MPI_T_event_copy(0, &n),
                           MPI_T_event_get_source(0, &n), MPI_T_event_get_timestamp(0, &time)};

        EQUAL(fine[0] | fine[1] | fine[2], MPI_SUCCESS);
        for (i = 0; i < (int)(sizeof no_index / sizeof i); i++)
            FAILS(no_index[i], MPI_T_ERR_INVALID_INDEX);
        for (i = 0; i < (int)(sizeof no_handle / sizeof i); i++)
            FAILS(no_handle[i], MPI_T_ERR_INVALID_HANDLE);
    }
    EQUAL(MPI_T_pvar_get_index("none", MPI_T_PVAR_CLASS_LEVEL, &n), MPI_T_ERR_INVALID_NAME);
    EQUAL(MPI_T_event_get_index("none", &n), MPI_T_ERR_INVALID_NAME);
    freed = session;
    MPI_T_pvar_session_free(&session);
    EQUAL(session, MPI_T_PVAR_SESSION_NULL);
    EQUAL(MPI_T_pvar_session_free(&freed), MPI_T_ERR_INVALID_SESSION);
}

static void reads(MPI_T_cvar_handle handle, int count, const char *want)
{
    char *value = malloc(count);

    EQUAL(MPI_T_cvar_read(handle, value), MPI_SUCCESS);
    CHECK(!strcmp(value, want), "the value is %s, not %s", value, want);
    free(value);
}

int main(void)
{
    MPI_T_cvar_handle handle, freed;
    int index, count, level;

    EQUAL(MPI_T_cvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
    MPI_T_init_thread(MPI_THREAD_MULTIPLE, &level);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    EQUAL(level, MPI_THREAD_SINGLE);
    controls();
    none();

    setenv("WEFT_EAGER_BUDGET", "2048K", 1);
    MPI_T_cvar_get_index("WEFT_EAGER_BUDGET", &index);
    MPI_T_cvar_handle_alloc(index, NULL, &handle, &count);
    reads(handle, count, "2M");
    EQUAL(MPI_T_cvar_write(handle, "lots"), MPI_T_ERR_INVALID);
    EQUAL(MPI_T_cvar_write(handle, "3M"), MPI_SUCCESS);
    reads(handle, count, "3M");
    MPI_Init(NULL, NULL);
    EQUAL(MPI_T_cvar_write(handle, "4M"), MPI_T_ERR_CVAR_SET_NEVER);
    MPI_Finalize();

    /* This is now what the library ran with. */
    EQUAL(MPI_T_finalize(), MPI_SUCCESS);
    reads(handle, count, "3M");
    freed = handle;
    MPI_T_cvar_handle_free(&handle);
    EQUAL(handle, MPI_T_CVAR_HANDLE_NULL);
    EQUAL(MPI_T_cvar_write(freed, "1M"), MPI_T_ERR_INVALID_HANDLE);
    EQUAL(MPI_T_finalize(), MPI_SUCCESS);
    EQUAL(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}
