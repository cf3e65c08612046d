#include "store/history_removal.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "store/database.h"

#include <inttypes.h>
#include <sys/param.h>

#define REMOVED_KEY "removed-through"
#define SWEEP_KEY "needs-sweep"
#define MARKS_PER_STEP 4096
#define CONTEXTS_PER_STEP 128

int store_list_ages(struct store *store, uint64_t after_id, size_t most, struct buffer *ages,
                    struct allot_error *err)
{
    auto_reset sqlite3_stmt *row = database_query(
        store,
        "SELECT id, (SELECT id FROM jobs AS parent WHERE parent.id = jobs.array_id),"
        " submitted_usec, ended_usec, output IS NOT NULL FROM jobs WHERE id > ? ORDER BY id LIMIT ?",
        "ii", after_id, (uint64_t)most);
    int r;

    while ((r = database_step(store, row, err)) > 0)
        buffer_append(ages,
                      &(struct job_age){column_number(row, 0), column_number(row, 1), column_number(row, 2),
                                        column_number(row, 3), column_number(row, 4)},
                      sizeof(struct job_age));
    return r;
}

uint64_t store_last_removed_id(struct store *store)
{
    auto_free char *text = store_setting(store, REMOVED_KEY);

    return strtoull(text ?: "0", NULL, 10);
}

void store_remove_jobs(struct store *store, const struct buffer *ids)
{
    uint64_t last_id = 0;

    VECTOR_FOREACH(const uint64_t, id, ids) {
        database_write(store, database_query(store, "DELETE FROM jobs WHERE id = ?", "i", *id));
        database_write(store, database_query(store, "DELETE FROM arrays WHERE id = ?", "i", *id));
        last_id = *id;
    }
    if (last_id == 0)
        return;

    uint64_t earlier_id = store_last_removed_id(store);
    auto_free char *text = must_format("%" PRIu64, MAX(last_id, earlier_id));
    store_set_setting(store, REMOVED_KEY, text);
    store_set_setting(store, SWEEP_KEY, "yes");
}

int store_no_such_job(struct store *store, uint64_t id, struct allot_error *err)
{
    if (id == 0 || id > store_last_removed_id(store))
        return error_say(err, ENOENT, "there is no job %" PRIu64, id);
    return error_say(
        err, ENOENT,
        "job %" PRIu64 " has been removed, with its log: it ended longer ago than history is kept", id);
}

static int begin_sweep(struct store *store, struct context_sweep *sweep, struct allot_error *err)
{
    auto_free char *need = store_setting(store, SWEEP_KEY);
    if (!need || strcmp(need, "yes") != 0)
        return 0;

    auto_reset sqlite3_stmt *row = database_query(store, "SELECT max(id) FROM contexts", "");
    int r = database_step(store, row, err);
    if (r < 0)
        return r;

    /* So that no job from now on takes up a context that is about to go. */
    database_forget_contexts(store);
    sweep->has_begun = true;
    sweep->last_context_id = column_number(row, 0);
    sweep->is_used = must_calloc(sweep->last_context_id / 8 + 1, 1);
    return 1;
}

static int mark_used(struct store *store, struct context_sweep *sweep, struct allot_error *err)
{
    auto_reset sqlite3_stmt *row =
        database_query(store, "SELECT id, context FROM jobs WHERE id > ? ORDER BY id LIMIT ?", "ii",
                       sweep->job_cursor, (uint64_t)MARKS_PER_STEP);
    size_t count = 0;
    int r;

    for (; (r = database_step(store, row, err)) > 0; count++) {
        uint64_t context = column_number(row, 1);

        sweep->job_cursor = column_number(row, 0);
        if (context <= sweep->last_context_id)
            sweep->is_used[context / 8] |= (uint8_t)(1U << context % 8);
    }
    sweep->has_marked = r == 0 && count < MARKS_PER_STEP;
    return r < 0 ? r : 1;
}

/* In rising order, so that SQLite cannot give a new context an id that is still to be judged. */
static int remove_unused(struct store *store, struct context_sweep *sweep, struct allot_error *err)
{
    auto_buffer struct buffer ids = {0};
    auto_reset sqlite3_stmt *row =
        database_query(store, "SELECT id FROM contexts WHERE id > ? AND id <= ? ORDER BY id LIMIT ?", "iii",
                       sweep->context_cursor, sweep->last_context_id, (uint64_t)CONTEXTS_PER_STEP);
    int r;

    while ((r = database_step(store, row, err)) > 0)
        buffer_append(&ids, &(uint64_t){column_number(row, 0)}, sizeof(uint64_t));
    if (r < 0)
        return r;

    VECTOR_FOREACH(const uint64_t, id, &ids) {
        if (!(sweep->is_used[*id / 8] & 1U << *id % 8))
            database_write(store, database_query(store, "DELETE FROM contexts WHERE id = ?", "i", *id));
        sweep->context_cursor = *id;
    }
    if (ids.size > 0 && sweep->context_cursor < sweep->last_context_id)
        return 1;
    store_set_setting(store, SWEEP_KEY, "no");
    return 0;
}

int store_sweep_contexts(struct store *store, struct context_sweep *sweep, struct allot_error *err)
{
    return (!sweep->has_begun    ? begin_sweep
            : !sweep->has_marked ? mark_used
                                 : remove_unused)(store, sweep, err);
}

void context_sweep_done(struct context_sweep *sweep)
{
    free(sweep->is_used);
    *sweep = (struct context_sweep){0};
}
