#include "simulate/columns.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <ctype.h>

/* Names and suffixes are lists of words, as `squeeze` leaves them. */
struct unit {
    const char *suffixes;
    double factor;
};

static const struct unit time_units[] = {
    {"s sec secs seconds", 1e6},
    {"us usec", 1},
    {"ms msec", 1e3},
    {"min mins minutes", 60e6},
    {"h hr hrs hours", 3600e6},
    {"days", 86400e6},
    {0},
};
static const struct unit memory_units[] = {
    {"mb mi mib", 1}, {"gb gi gib", 1024}, {"kb ki kib", 1.0 / 1024}, {"bytes", 1.0 / (1 << 20)}, {0}};
static const struct unit count_units[] = {{"count", 1}, {0}};
static const struct unit cpu_units[] = {{"count", 1}, {"milli", 1e-3}, {0}};

static const struct meaning {
    enum column_role role;
    const char *usual_name;
    const char *synonyms;
    const struct unit *units; /* the first applies to a heading that names none */
} meanings[] = {
    {COLUMN_SUBMITTED, "submitted",
     "submit submittime submittedtime submittedat submissiontime timestamp arrival arrivaltime created "
     "createdat creationtime",
     time_units},
    {COLUMN_DURATION, "duration", "runtime elapsed", time_units},
    {COLUMN_STARTED, "started", "start starttime startedat scheduledtime", time_units},
    {COLUMN_ENDED, "ended", "end endtime endedat finished finishtime deletiontime", time_units},
    {COLUMN_TIME_LIMIT, "timelimit", "limit", time_units},
    {COLUMN_QUEUE, "queue", "queuename partition cluster vc team"},
    {COLUMN_USER, "user", "username uid owner"},
    {COLUMN_PRIORITY, "priority", "prio"},
    {COLUMN_NO_BORROW, "noborrow", ""},
    {COLUMN_RESOURCE, RESOURCE_GPU, "gpus numgpu numgpus ngpus gpunum yarniogpu", count_units},
    {COLUMN_RESOURCE, "fpga", "fpgas numfpga numfpgas yarniofpga", count_units},
    {COLUMN_RESOURCE, RESOURCE_VCORES, "vcore cpu cpus numcpu numcpus ncpus cpunum cores", cpu_units},
    {COLUMN_RESOURCE, RESOURCE_MEMORY, "mem ram", memory_units},
};

/* "Submit Time", "submit_time" and "submitTime" are one name. */
static struct short_text squeeze(const char *heading)
{
    struct short_text result = {""};

    for (size_t length = 0; *heading && length < sizeof result.text - 1; heading++)
        if (isalnum((unsigned char)*heading))
            result.text[length++] = (char)tolower((unsigned char)*heading);
    return result;
}

static bool lists_word(const char *words, const char *word, size_t length)
{
    for (size_t size; *words; words += size + (words[size] == ' '))
        if ((size = strcspn(words, " ")) == length && strncmp(words, word, length) == 0)
            return true;
    return false;
}

/* Whether it is one of the names, perhaps with a unit after it, which the column then gets. */
static bool is_named(const char *name, const char *names, const struct unit *units, struct column *column)
{
    column->unit = units ? units->factor : 1;
    if (lists_word(names, name, strlen(name)))
        return true;

    for (const char *suffix = name; units && *suffix; suffix++)
        for (const struct unit *unit = units; unit->suffixes; unit++)
            if (lists_word(names, name, (size_t)(suffix - name)) &&
                lists_word(unit->suffixes, suffix, strlen(suffix))) {
                column->unit = unit->factor;
                column->names_unit = true;
                return true;
            }
    return false;
}

static const struct meaning *find_meaning(const char *heading, struct column *column)
{
    struct short_text name = squeeze(heading);

    for (const struct meaning *meaning = meanings; meaning < meanings + ELEMENTS(meanings); meaning++) {
        column->has_usual_name = is_named(name.text, meaning->usual_name, meaning->units, column);
        if (column->has_usual_name || is_named(name.text, meaning->synonyms, meaning->units, column))
            return meaning;
    }
    return NULL;
}

bool columns_are_named_in(const struct row *row)
{
    for (size_t i = 0; row->n_cells > 1 && i < row->n_cells; i++) {
        const struct meaning *meaning = find_meaning(row->cells[i], &(struct column){0});

        if (meaning && meaning->role == COLUMN_SUBMITTED)
            return true;
    }
    return false;
}

static struct column interpret(const char *heading, struct machine *machine)
{
    struct column column = {must(strdup(heading))};
    const struct meaning *meaning = find_meaning(heading, &column);

    if (meaning && meaning->role != COLUMN_RESOURCE) {
        column.role = meaning->role;
        return column;
    }

    int resource = meaning ? machine_ensure_resource(machine, meaning->usual_name) : -ENOENT;
    for (size_t i = 0; resource < 0 && i < machine->n_resources; i++)
        if (is_named(squeeze(heading).text, squeeze(machine->resources[i].name).text, count_units, &column))
            resource = (int)i;
    if (resource >= 0) {
        column.role = COLUMN_RESOURCE;
        column.resource = (size_t)resource;
    }
    return column;
}

static struct column *find_column(const struct buffer *columns, enum column_role role, size_t resource)
{
    VECTOR_FOREACH(struct column, column, columns)
        if (column->role == role && column->resource == resource)
            return column;
    return NULL;
}

static bool are_rivals(const struct column *a, const struct column *b)
{
    return a != b && a->role != COLUMN_IGNORED && a->role == b->role && a->resource == b->resource;
}

static int settle_rivals(const struct buffer *columns, struct allot_error *err)
{
    VECTOR_FOREACH(const struct column, column, columns)
        VECTOR_FOREACH(struct column, other, columns)
            if (are_rivals(column, other) && column->has_usual_name && !other->has_usual_name)
                other->role = COLUMN_IGNORED;
    VECTOR_FOREACH(const struct column, column, columns)
        VECTOR_FOREACH(const struct column, other, columns)
            if (are_rivals(column, other))
                return error_say(err, EINVAL,
                                 "columns '%s' and '%s' mean the same; rename the one that should be ignored",
                                 column->heading, other->heading);
    return 0;
}

#define COLUMNS_MAX 1000

int columns_read(const struct row *row, struct machine *machine, struct buffer *columns,
                 struct allot_error *err)
{
    if (row->n_cells > COLUMNS_MAX)
        return error_say(err, EINVAL, "more columns than the limit of %d", COLUMNS_MAX);

    for (size_t i = 0; i < row->n_cells; i++) {
        struct column column = interpret(row->cells[i], machine);
        buffer_append(columns, &column, sizeof column);
    }

    bool has_duration = find_column(columns, COLUMN_DURATION, 0);
    VECTOR_FOREACH(struct column, column, columns)
        if (has_duration && (column->role == COLUMN_STARTED || column->role == COLUMN_ENDED))
            column->role = COLUMN_IGNORED;
    if (!has_duration && !(find_column(columns, COLUMN_STARTED, 0) && find_column(columns, COLUMN_ENDED, 0)))
        return error_say(err, EINVAL, "it needs a column 'duration', or both 'started' and 'ended'");
    return settle_rivals(columns, err);
}

void columns_done(struct buffer *columns)
{
    VECTOR_FOREACH(struct column, column, columns)
        free(column->heading);
    buffer_clear(columns);
}
