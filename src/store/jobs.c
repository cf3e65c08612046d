/* Jobs to and from their rows. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "store/database.h"

#include <inttypes.h>

/* A retry follows its first call within moments, so tokens need no index, which every commit would
 * pay for. */
#define TOKEN_HORIZON_JOBS "200000"

#define CHANGING_COLUMNS                                                                                     \
    "active, state, resources, pins, implied_vcore, time_limit_usec, started_usec, ended_usec, exit_code, "  \
    "reason,"                                                                                                \
    " cancelling, grace_usec, devices, held, runtime_env, runtime_nodes, witness,"                           \
    " priority, preempted_for, preemptions, passed_job, must_end_usec, conditions, warning"
#define CHANGING_PLACES "?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?"
#define CHANGING_TYPES "ittbiiiiitiibbbbtiiiiibt"
#define CHANGING_VALUES(job, active, resources)                                                              \
    (uint64_t)(active), job_state_name((job)->state), buffer_text(resources), &(job)->request.pins,          \
        (uint64_t)(job)->request.implied_vcore, (job)->time_limit_usec, (job)->started_usec,                 \
        (job)->ended_usec, (uint64_t)(job)->exit_code, (job)->reason, (uint64_t)(job)->cancelling,           \
        (job)->grace_usec, &(job)->devices, &(job)->held, &(job)->runtime_env, &(job)->runtime_nodes,        \
        (job)->witness, (uint64_t)(job)->priority, (job)->preempted_for, (job)->preemptions,                 \
        (job)->passed_job, (job)->must_end_usec, &(job)->request.conditions, (job)->warning
#define FIXED_COLUMNS                                                                                        \
    "id, queue, no_borrow, kind, uid, wait_timeout_usec, submitted_usec, spread, bitstream, name, pool,"     \
    " denied_nodes, argv"
#define SELECT_JOBS "SELECT " CHANGING_COLUMNS ", " FIXED_COLUMNS " FROM jobs"
#define IN_RANGE " WHERE id > ?1 AND id <= ?2"
#define OF_BATCH " AND uid = ?3 AND kind = 'batch'"
#define UNSUCCESSFUL "state NOT IN ('waiting', 'running', 'done')"

static void format_demands(const struct machine *machine, const struct request *request, struct buffer *text)
{
    VECTOR_FOREACH(const struct demand, demand, &request->demands)
        buffer_printf(text, "%s%s=%" PRIu64, text->size ? "," : "", machine->resources[demand->resource].name,
                      demand->amount);
}

static bool read_demands(struct machine *machine, const char *text, struct request *request)
{
    auto_free char *copy = must(strdup(text));

    for (char *rest = copy; rest && *rest;) {
        char *amount = strsep(&rest, ",");
        int resource = machine_ensure_resource(machine, strsep(&amount, "="));
        if (resource < 0 || !amount)
            return false;
        request_set_amount(request, (size_t)resource, strtoull(amount, NULL, 10));
    }
    return true;
}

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
    auto_buffer struct buffer resources = {0};
    uint64_t context = save_context(store, command);

    format_demands(machine, &job->request, &resources);
    database_write(
        store,
        database_query(store,
                       "INSERT INTO jobs (" CHANGING_COLUMNS ", " FIXED_COLUMNS
                       ", token, context, directory, output)"
                       " VALUES (" CHANGING_PLACES ", ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                       CHANGING_TYPES "ititiiiibttbbtitt", CHANGING_VALUES(job, active, &resources), job->id,
                       job->queue, (uint64_t)job->no_borrow, job_kind_name(job->kind), (uint64_t)job->uid,
                       job->wait_timeout_usec, job->submitted_usec, (uint64_t)job->request.spread,
                       &job->request.bitstream, job->name, job->pool, &job->denied_nodes, &command->argv,
                       command->token, context, command->directory, command->output));
}

void store_update_job(struct store *store, const struct machine *machine, const struct job *job, bool active)
{
    auto_buffer struct buffer resources = {0};

    format_demands(machine, &job->request, &resources);
    database_write(
        store,
        database_query(store, "UPDATE jobs SET (" CHANGING_COLUMNS ") = (" CHANGING_PLACES ") WHERE id = ?",
                       CHANGING_TYPES "i", CHANGING_VALUES(job, active, &resources), job->id));
}

static int read_job(sqlite3_stmt *row, struct machine *machine, struct job *job, struct buffer *argv,
                    struct allot_error *err)
{
    int column = 1;

    int state = job_state_from_name(column_text(row, column++));
    bool has_demands = read_demands(machine, column_text(row, column++) ?: "", &job->request);
    column_copy(row, column++, &job->request.pins);
    job->request.implied_vcore = column_number(row, column++);
    job->time_limit_usec = column_number(row, column++);
    job->started_usec = column_number(row, column++);
    job->ended_usec = column_number(row, column++);
    job->exit_code = (int)column_number(row, column++);
    text_assign(&job->reason, column_text(row, column++));
    job->cancelling = column_number(row, column++);
    job->grace_usec = column_number(row, column++);
    column_copy(row, column++, &job->devices);
    column_copy(row, column++, &job->held);
    column_copy(row, column++, &job->runtime_env);
    column_copy(row, column++, &job->runtime_nodes);
    text_assign(&job->witness, column_text(row, column++));
    job->priority = (int)column_number(row, column++);
    job->preempted_for = column_number(row, column++);
    job->preemptions = column_number(row, column++);
    job->passed_job = column_number(row, column++);
    job->must_end_usec = column_number(row, column++);
    column_copy(row, column++, &job->request.conditions);
    text_assign(&job->warning, column_text(row, column++));
    job->id = column_number(row, column++);
    text_assign(&job->queue, column_text(row, column++));
    job->no_borrow = column_number(row, column++);
    int kind = job_kind_from_name(column_text(row, column++));
    job->uid = (uid_t)column_number(row, column++);
    job->wait_timeout_usec = column_number(row, column++);
    job->submitted_usec = column_number(row, column++);
    job->request.spread = column_number(row, column++);
    column_copy(row, column++, &job->request.bitstream);
    text_assign(&job->name, column_text(row, column++));
    text_assign(&job->pool, column_text(row, column++));
    column_copy(row, column++, &job->denied_nodes);
    column_copy(row, column, argv);

    if (state < 0 || kind < 0 || !has_demands || !job->queue)
        return error_say(err, EIO, "the record of job %" PRIu64 " is damaged", job->id);
    job->state = (enum allot_state)state;
    job->kind = (enum job_kind)kind;
    return 0;
}

int store_visit_jobs(struct store *store, struct machine *machine, struct job_query query, job_visitor *visit,
                     void *userdata, struct allot_error *err)
{
    static const char *const queries[] = {
        [SELECT_ALL] = SELECT_JOBS IN_RANGE " ORDER BY id",
        [SELECT_ACTIVE] = SELECT_JOBS " INDEXED BY active_jobs" IN_RANGE " AND active ORDER BY id",
        [SELECT_UNSUCCESSFUL] = SELECT_JOBS IN_RANGE OF_BATCH " AND " UNSUCCESSFUL " ORDER BY id",
    };
    auto_reset sqlite3_stmt *row =
        database_query(store, queries[query.selection], query.selection == SELECT_UNSUCCESSFUL ? "iii" : "ii",
                       query.after_id, query.last_id ?: (uint64_t)INT64_MAX, (uint64_t)query.uid);
    auto_buffer struct buffer argv = {0};
    int r;

    while ((r = database_step(store, row, err)) > 0) {
        auto_job struct job job = {0};

        r = read_job(row, machine, &job, &argv, err);
        if (r == 0)
            r = visit(&job, &argv, userdata, err);
        if (r != 0)
            break;
    }
    return r;
}

static int no_such_job(uint64_t id, struct allot_error *err)
{
    return error_say(err, ENOENT, "there is no job %" PRIu64, id);
}

int store_load_job(struct store *store, struct machine *machine, uint64_t id, struct job *ret_job,
                   struct allot_error *err)
{
    auto_reset sqlite3_stmt *row = database_query(store, SELECT_JOBS " WHERE id = ?", "i", id);
    auto_buffer struct buffer argv = {0};

    int r = database_step(store, row, err);
    if (r <= 0)
        return r < 0 ? r : no_such_job(id, err);
    return read_job(row, machine, ret_job, &argv, err);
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
        return r < 0 ? r : no_such_job(id, err);

    column_copy(row, 0, &ret_command->argv);
    column_copy(row, 1, &ret_command->environment);
    column_copy(row, 2, &ret_command->credentials);
    text_assign(&ret_command->directory, column_text(row, 3));
    text_assign(&ret_command->output, column_text(row, 4));
    return 0;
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
    return read_id(store, database_query(store, "SELECT max(id) FROM jobs", ""), ret_id, err);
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
