#include "store/job_rows.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <inttypes.h>
#include <math.h>

enum column_type {
    COLUMN_NUMBER,
    COLUMN_INT,
    COLUMN_UID,
    COLUMN_FLAG,
    COLUMN_TEXT,
    COLUMN_BLOB,
    COLUMN_STATE,
    COLUMN_KIND,
    COLUMN_DEMANDS, /* "gpu=0.5,memory=1024" */
};

struct column {
    enum column_type type;
    size_t offset;
};

#define DESCRIBE(column, type, member) {COLUMN_##type, offsetof(struct job, member)},

static const struct column columns[] = {CHANGING_JOB_COLUMNS(DESCRIBE) FIXED_JOB_COLUMNS(DESCRIBE)};

static void bind_demands(sqlite3_stmt *statement, int place, const struct machine *machine,
                         const struct request *request)
{
    auto_buffer struct buffer text = {0};

    VECTOR_FOREACH(const struct demand, demand, &request->demands) {
        const struct resource *resource = &machine->resources[demand->resource];

        buffer_printf(&text, "%s%s=%.15g", text.size ? "," : "", resource->name,
                      (double)demand->amount / (double)resource->unit);
    }
    sqlite3_bind_text(statement, place, buffer_text(&text), -1,
                      SQLITE_TRANSIENT); // NOLINT(performance-no-int-to-ptr)
}

static int bind_member(sqlite3_stmt *statement, int place, const struct machine *machine,
                       enum column_type type, const void *member)
{
    const struct buffer *blob = member;

    switch (type) {
    case COLUMN_NUMBER:
        return sqlite3_bind_int64(statement, place, (sqlite3_int64) * (const uint64_t *)member);
    case COLUMN_INT:
        return sqlite3_bind_int(statement, place, *(const int *)member);
    case COLUMN_UID:
        return sqlite3_bind_int64(statement, place, *(const uid_t *)member);
    case COLUMN_FLAG:
        return sqlite3_bind_int(statement, place, *(const bool *)member);
    case COLUMN_TEXT:
        return sqlite3_bind_text(statement, place, *(char *const *)member, -1, SQLITE_STATIC);
    case COLUMN_BLOB:
        return sqlite3_bind_blob64(statement, place, blob->data, blob->size, SQLITE_STATIC);
    case COLUMN_STATE:
        return sqlite3_bind_text(statement, place, job_state_name(*(const enum allot_state *)member), -1,
                                 SQLITE_STATIC);
    case COLUMN_KIND:
        return sqlite3_bind_text(statement, place, job_kind_name(*(const enum job_kind *)member), -1,
                                 SQLITE_STATIC);
    case COLUMN_DEMANDS:
        bind_demands(statement, place, machine, member);
    }
    return SQLITE_OK;
}

sqlite3_stmt *job_row_bind(sqlite3_stmt *statement, const struct machine *machine, const struct job *job,
                           bool changing_only)
{
    int count =
        changing_only ? ELEMENTS(((struct column[]){CHANGING_JOB_COLUMNS(DESCRIBE)})) : ELEMENTS(columns);

    for (int i = 0; statement && i < count; i++)
        bind_member(statement, sqlite3_bind_parameter_count(statement) - count + 1 + i, machine,
                    columns[i].type, (const char *)job + columns[i].offset);
    return statement;
}

static bool read_demands(struct machine *machine, const char *text, struct request *request)
{
    auto_free char *copy = must(strdup(text));

    for (char *rest = copy; rest && *rest;) {
        char *amount = strsep(&rest, ",");
        int resource = machine_ensure_resource(machine, strsep(&amount, "="));
        if (resource < 0 || !amount)
            return false;
        request_set_amount(
            request, (size_t)resource,
            (uint64_t)llround(strtod(amount, NULL) * (double)machine->resources[resource].unit));
    }
    return true;
}

/* Returns whether it made sense. */
static bool read_column(sqlite3_stmt *row, int at, struct machine *machine, enum column_type type,
                        void *member)
{
    int named = 0;

    switch (type) {
    case COLUMN_NUMBER:
        *(uint64_t *)member = column_number(row, at);
        break;
    case COLUMN_INT:
        *(int *)member = (int)column_number(row, at);
        break;
    case COLUMN_UID:
        *(uid_t *)member = (uid_t)column_number(row, at);
        break;
    case COLUMN_FLAG:
        *(bool *)member = column_number(row, at);
        break;
    case COLUMN_TEXT:
        text_assign(member, column_text(row, at));
        break;
    case COLUMN_BLOB:
        column_copy(row, at, member);
        break;
    case COLUMN_STATE:
        *(enum allot_state *)member = (enum allot_state)(named = job_state_from_name(column_text(row, at)));
        break;
    case COLUMN_KIND:
        *(enum job_kind *)member = (enum job_kind)(named = job_kind_from_name(column_text(row, at)));
        break;
    case COLUMN_DEMANDS:
        return read_demands(machine, column_text(row, at) ?: "", member);
    }
    return named >= 0;
}

int job_row_read(sqlite3_stmt *row, struct machine *machine, struct job *job, struct allot_error *err)
{
    int first = sqlite3_column_count(row) - (int)ELEMENTS(columns);
    bool is_sound = true;

    for (int i = 0; i < (int)ELEMENTS(columns); i++)
        is_sound &= read_column(row, first + i, machine, columns[i].type, (char *)job + columns[i].offset);
    return is_sound && job->queue ? 0
                                  : error_say(err, EIO, "the record of job %" PRIu64 " is damaged", job->id);
}
