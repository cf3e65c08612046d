#include "simulate/trace.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/trim.h"
#include "simulate/cells.h"
#include "simulate/columns.h"

#include <fcntl.h>

#define TRACE_MAX_MIB 256
#define DELIMITERS ",;\t|"
/* Room for a title and comments above the headings. */
#define HEADINGS_WITHIN_LINES 30

/* Spreadsheets keep a date as a number of days, and these are the years 2000 to 2100. */
#define FIRST_SERIAL_DATE 36526
#define LAST_SERIAL_DATE 73050

struct reader {
    struct workload *workload;
    struct buffer columns; /* of struct column */
    bool has_dates, has_numbers;
    bool has_fractions, has_other_than_serials;
    size_t totals_line; /* if the latest row is labelled as one of totals */
};

/* One row's values. The times are USEC_NEVER while unknown. */
struct record {
    struct arrival arrival;
    uint64_t started_usec, ended_usec;
    const char *user, *queue;
};

static int read_moment(struct reader *reader, const struct column *column, const char *text,
                       uint64_t *ret_usec, struct allot_error *err)
{
    bool is_date;
    int r = cell_read_moment(text, column->unit, ret_usec, &is_date, err);
    if (r < 0)
        return r;

    uint64_t seconds = *ret_usec / USEC_PER_SEC;
    reader->has_fractions |= *ret_usec % USEC_PER_SEC > 0;
    reader->has_other_than_serials |=
        column->names_unit || seconds < FIRST_SERIAL_DATE || seconds > LAST_SERIAL_DATE;
    *(is_date ? &reader->has_dates : &reader->has_numbers) = true;
    if (reader->has_dates && reader->has_numbers)
        return error_say(err, EINVAL, "'%s' is a %s, but the times before it are not", text,
                         is_date ? "date" : "number");
    return 0;
}

static int read_demand(const struct column *column, const char *text, struct request *request,
                       struct allot_error *err)
{
    uint64_t amount;
    int r = cell_read_amount(text, column->unit, column->resource == MEMORY_INDEX, &amount, err);

    if (r == 0)
        request_set_amount(request, column->resource, amount);
    return r;
}

static int read_cell(struct reader *reader, const struct column *column, const char *text,
                     struct record *record, struct allot_error *err)
{
    struct arrival *arrival = &record->arrival;

    /* A user or a queue may well be called "NA". */
    if (column->role == COLUMN_USER)
        record->user = text;
    if (column->role == COLUMN_QUEUE)
        record->queue = text;
    if (column->role != COLUMN_SUBMITTED && cell_is_blank(text))
        return 0;

    switch (column->role) {
    case COLUMN_SUBMITTED:
        return read_moment(reader, column, text, &arrival->submitted_usec, err);
    case COLUMN_STARTED:
        return read_moment(reader, column, text, &record->started_usec, err);
    case COLUMN_ENDED:
        return read_moment(reader, column, text, &record->ended_usec, err);
    case COLUMN_DURATION:
        return cell_read_duration(text, column->unit, &arrival->duration_usec, err);
    case COLUMN_TIME_LIMIT:
        return cell_read_duration(text, column->unit, &arrival->time_limit_usec, err);
    case COLUMN_PRIORITY:
        return cell_read_priority(text, &arrival->priority, err);
    case COLUMN_NO_BORROW:
        return cell_read_switch(text, &arrival->no_borrow, err);
    case COLUMN_RESOURCE:
        return read_demand(column, text, &arrival->request, err);
    default:
        return 0;
    }
}

static int read_record(struct reader *reader, const struct row *row, struct record *record,
                       struct allot_error *err)
{
    const struct column *columns = (const struct column *)(void *)reader->columns.data;
    size_t n_columns = reader->columns.size / sizeof *columns;

    reader->totals_line =
        columns->role == COLUMN_IGNORED && strcasecmp(row->cells[0], "total") == 0 ? row->line : 0;

    /* Spreadsheets pad rows with empty cells, but any other difference may have shifted the values. */
    for (size_t i = 0; i < n_columns || i < row->n_cells; i++) {
        if (i >= n_columns ? *row->cells[i] : i >= row->n_cells && *columns[i].heading)
            return error_say(err, EINVAL, "the row has %zu cells, but there are %zu headings", row->n_cells,
                             n_columns);
    }
    for (size_t i = 0; i < n_columns && i < row->n_cells; i++) {
        int r = read_cell(reader, &columns[i], row->cells[i], record, err);
        if (r < 0)
            return error_wrap(err, r, "%s", columns[i].heading);
    }

    if (record->started_usec == USEC_NEVER || record->ended_usec == USEC_NEVER)
        return 0;
    if (record->ended_usec < record->started_usec)
        return error_say(err, EINVAL, "the job ends before it starts");
    record->arrival.duration_usec = record->ended_usec - record->started_usec;
    return 0;
}

/* As the daemon counts a job that names no device. */
static void imply_vcore(struct request *request)
{
    VECTOR_FOREACH(const struct demand, demand, &request->demands)
        if (demand->resource != MEMORY_INDEX)
            return;
    request_set_amount(request, VCORES_INDEX, 1);
}

static int read_headings(struct reader *reader, const struct row *row, struct allot_error *err)
{
    int r = columns_read(row, &reader->workload->machine, &reader->columns, err);

    VECTOR_FOREACH(const struct column, column, &reader->columns)
        if (column->role == COLUMN_IGNORED && *column->heading)
            strings_add(&reader->workload->ignored_columns, column->heading);
    return r;
}

static int read_row(const struct row *row, void *userdata, struct allot_error *err)
{
    struct reader *reader = userdata;
    if (reader->columns.size == 0)
        return columns_are_named_in(row) ? read_headings(reader, row, err) : 0;

    struct record record = {{.duration_usec = USEC_NEVER}, USEC_NEVER, USEC_NEVER, "", ""};
    int r = read_record(reader, row, &record, err);
    imply_vcore(&record.arrival.request);
    if (r == 0 && record.arrival.duration_usec == USEC_NEVER)
        reader->workload->n_skipped++;
    else if (r == 0)
        r = workload_add(reader->workload, &record.arrival, record.user, record.queue, err);
    request_done(&record.arrival.request);
    return r;
}

static int stop_at_headings(const struct row *row, void *userdata, struct allot_error *err)
{
    return row->line > HEADINGS_WITHIN_LINES ? -ENOENT : columns_are_named_in(row);
}

static int read_text(struct workload *workload, const struct buffer *content, struct allot_error *err)
{
    const char *text = buffer_text(content), *delimiter = DELIMITERS;
    struct reader reader = {workload};

    if (strlen(text) != content->size)
        return error_say(err, EINVAL, "it is not plain text; save it as CSV in UTF-8");
    text += byte_order_mark_length(text);

    while (*delimiter && rows_read(text, *delimiter, stop_at_headings, NULL, err) <= 0)
        delimiter++;
    if (!*delimiter)
        return error_say(
            err, EINVAL,
            "no row of headings has 'submitted' in it; a trace starts like: submitted,duration,gpus,queue");

    int r = rows_read(text, *delimiter, read_row, &reader, err);
    columns_done(&reader.columns);
    if (r == 0 && reader.totals_line)
        return error_say(err, EINVAL, "line %zu: this looks like a row of totals, and not a job; remove it",
                         reader.totals_line);
    if (r == 0 && reader.has_fractions && !reader.has_other_than_serials)
        return error_say(
            err, EINVAL,
            "the times could be seconds or a spreadsheet's dates; end their headings with _sec or _days");
    return r;
}

int trace_read(struct workload *workload, const char *path, struct allot_error *err)
{
    auto_buffer struct buffer content = {0};
    size_t max_bytes = (size_t)TRACE_MAX_MIB << 20;

    int r = strcmp(path, "-") == 0 ? fd_read_all(STDIN_FILENO, max_bytes, &content)
                                   : file_read(AT_FDCWD, path, max_bytes, &content);
    if (r == -EFBIG)
        return error_say(err, r, "%s is larger than the limit of %d MiB", path, TRACE_MAX_MIB);
    if (r < 0)
        return error_set(err, r, "cannot read %s", path);

    r = read_text(workload, &content, err);
    return r < 0 ? error_wrap(err, r, "%s", path) : 0;
}
