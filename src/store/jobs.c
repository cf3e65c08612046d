/* Writing, finding and listing jobs. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "model/tasks.h"
#include "store/history_removal.h"
#include "store/job_rows.h"

#include <inttypes.h>

/* A retry follows its first call within moments, so tokens need no index, which every commit would
 * pay for. */
#define TOKEN_HORIZON_JOBS "200000"

#define SELECT_JOBS "SELECT argv" ALL_NAMES " FROM jobs"
#define IN_RANGE " WHERE id > ?1 AND id <= ?2"
#define OF_BATCH " AND uid = ?3 AND kind IN ('batch', 'array') AND array_id = 0"
#define UNSUCCESSFUL "state NOT IN ('waiting', 'running', 'done')"

static uint64_t save_context(struct store *store, const struct job_command *command)
{
    for (size_t i = 0; i < RECENT_CONTEXTS; i++) {
        const struct recent_context *recent = &store->contexts[i];

        if (recent->id &&
            buffer_equal(&recent->credentials, command->credentials.data, command->credentials.size) &&
            buffer_equal(&recent->environment, command->environment.data, command->environment.size))
            return recent->id;
    }

    database_write(store, database_query(store, "INSERT INTO contexts VALUES (NULL, ?, ?)", "bb",
                                         &command->credentials, &command->environment));
    struct recent_context *recent = &store->contexts[store->next_context++ % RECENT_CONTEXTS];
    recent->id = (uint64_t)sqlite3_last_insert_rowid(store->db);
    buffer_assign(&recent->credentials, command->credentials.data, command->credentials.size);
    buffer_assign(&recent->environment, command->environment.data, command->environment.size);
    return recent->id;
}

void store_insert_job(struct store *store, const struct machine *machine, const struct job *job,
                      const struct job_command *command, bool active)
{
    uint64_t context = save_context(store, command);
    sqlite3_stmt *insert =
        database_query(store,
                       "INSERT INTO jobs (active, argv, token, context, directory, output" ALL_NAMES
                       ") VALUES (?, ?, ?, ?, ?, ?" ALL_PLACES ")",
                       "ibtitt", (uint64_t)active, &command->argv, command->token, context,
                       command->directory, command->output);

    database_write(store, job_row_bind(insert, machine, job, false));
    /* Apart, because the array's own row is rewritten with each task. */
    if (job->kind == JOB_ARRAY)
        database_write(store, database_query(store, "INSERT INTO arrays VALUES (?, ?, ?)", "ibb", job->id,
                                             &command->task_ranges, &command->task_lines));
}

void store_update_job(struct store *store, const struct machine *machine, const struct job *job, bool active)
{
    sqlite3_stmt *update = database_query(
        store, "UPDATE jobs SET (active" CHANGING_NAMES ") = (?2" CHANGING_PLACES ") WHERE id = ?1", "ii",
        job->id, (uint64_t)active);

    database_write(store, job_row_bind(update, machine, job, true));
}

void store_mark_retried(struct store *store, uint64_t id, uint64_t new_id)
{
    database_write(store,
                   database_query(store, "UPDATE jobs SET retried_as = ? WHERE id = ?", "ii", new_id, id));
}

int store_visit_jobs(struct store *store, struct machine *machine, struct job_query query, job_visitor *visit,
                     void *userdata, struct allot_error *err)
{
    static const char *const queries[] = {
        [SELECT_ALL] = SELECT_JOBS IN_RANGE " ORDER BY id",
        [SELECT_ACTIVE] = SELECT_JOBS " INDEXED BY active_jobs" IN_RANGE " AND active ORDER BY id",
        [SELECT_UNSUCCESSFUL] = SELECT_JOBS IN_RANGE OF_BATCH " AND " UNSUCCESSFUL " ORDER BY id",
        [SELECT_TASKS] =
            SELECT_JOBS " INDEXED BY tasks" IN_RANGE " AND array_id = ?3 AND array_id > 0 ORDER BY id",
        [SELECT_NEWEST_FIRST] = SELECT_JOBS IN_RANGE " ORDER BY id DESC",
    };
    bool has_key = query.selection == SELECT_UNSUCCESSFUL || query.selection == SELECT_TASKS;
    auto_reset sqlite3_stmt *row =
        database_query(store, queries[query.selection], has_key ? "iii" : "ii", query.after_id,
                       query.last_id ?: (uint64_t)INT64_MAX, query.array_id ?: query.uid);
    auto_buffer struct buffer argv = {0};
    int r;

    while ((r = database_step(store, row, err)) > 0) {
        auto_job struct job job = {0};

        column_copy(row, 0, &argv);
        r = job_row_read(row, machine, &job, err);
        if (r == 0)
            r = visit(&job, &argv, userdata, err);
        if (r != 0)
            break;
    }
    return r;
}

int store_load_job(struct store *store, struct machine *machine, uint64_t id, struct job *ret_job,
                   struct allot_error *err)
{
    auto_reset sqlite3_stmt *row = database_query(store, SELECT_JOBS " WHERE id = ?", "i", id);

    int r = database_step(store, row, err);
    if (r <= 0)
        return r < 0 ? r : store_no_such_job(store, id, err);
    return job_row_read(row, machine, ret_job, err);
}

int store_load_command(struct store *store, uint64_t id, struct job_command *ret_command,
                       struct allot_error *err)
{
    auto_reset sqlite3_stmt *row =
        database_query(store,
                       "SELECT argv, environment, credentials, directory, output FROM jobs"
                       " JOIN contexts ON contexts.id = context WHERE jobs.id = ?",
                       "i", id);
    int r = database_step(store, row, err);
    if (r <= 0)
        return r < 0 ? r : store_no_such_job(store, id, err);

    column_copy(row, 0, &ret_command->argv);
    column_copy(row, 1, &ret_command->environment);
    column_copy(row, 2, &ret_command->credentials);
    text_assign(&ret_command->directory, column_text(row, 3));
    text_assign(&ret_command->output, column_text(row, 4));
    return 0;
}

int store_load_tasks(struct store *store, uint64_t id, struct job_command *command, struct allot_error *err)
{
    auto_reset sqlite3_stmt *row =
        database_query(store, "SELECT ranges, lines FROM arrays WHERE id = ?", "i", id);
    int r = database_step(store, row, err);
    if (r <= 0)
        return r < 0 ? r : store_no_such_job(store, id, err);

    column_copy(row, 0, &command->task_ranges);
    column_copy(row, 1, &command->task_lines);
    return 0;
}

int store_list_failed_tasks(struct store *store, uint64_t id, struct buffer *ranges, struct allot_error *err)
{
    /* Tasks are made in order, so their ids ascend with their jobs'. */
    auto_reset sqlite3_stmt *row =
        database_query(store,
                       "SELECT task_id FROM jobs WHERE array_id = ? AND array_id > 0 AND " UNSUCCESSFUL
                       " AND NOT retried_as ORDER BY id",
                       "i", id);
    int r;

    while ((r = database_step(store, row, err)) > 0)
        tasks_append(ranges, column_number(row, 0));
    return r;
}

static int read_id(struct store *store, sqlite3_stmt *query, uint64_t *ret_id, struct allot_error *err)
{
    auto_reset sqlite3_stmt *row = query;
    int r = database_step(store, row, err);
    if (r < 0)
        return r;

    *ret_id = r > 0 ? column_number(row, 0) : 0;
    return 0;
}

int store_last_job_id(struct store *store, uint64_t *ret_id, struct allot_error *err)
{
    return read_id(store,
                   database_query(store, "SELECT max(coalesce((SELECT max(id) FROM jobs), 0), ?)", "i",
                                  store_last_removed_id(store)),
                   ret_id, err);
}

int store_find_token(struct store *store, uid_t uid, const char *token, uint64_t *ret_id,
                     struct allot_error *err)
{
    /* Active jobs first, since a foreground job may be far older than the horizon. */
    return read_id(
        store,
        database_query(store,
                       "SELECT id FROM jobs INDEXED BY active_jobs WHERE active AND token = ?1 AND uid = ?2"
                       " UNION ALL SELECT id FROM jobs WHERE token = ?1 AND uid = ?2"
                       " AND id > (SELECT max(id) FROM jobs) - " TOKEN_HORIZON_JOBS " LIMIT 1",
                       "ti", token, (uint64_t)uid),
        ret_id, err);
}

int store_tally_batch(struct store *store, uid_t uid, uint64_t after_id, uint64_t last_id,
                      struct batch_tally *ret_tally, struct allot_error *err)
{
    auto_reset sqlite3_stmt *row =
        database_query(store, "SELECT count(*), sum(" UNSUCCESSFUL ") FROM jobs" IN_RANGE OF_BATCH, "iii",
                       after_id, last_id, (uint64_t)uid);
    int r = database_step(store, row, err);
    if (r < 0)
        return r;

    *ret_tally = (struct batch_tally){column_number(row, 0), column_number(row, 1)};
    return 0;
}
