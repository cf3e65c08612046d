#include "base/cleanup.h"
#include "base/clock.h"
#include "cli/table.h"
#include "model/resource.h"
#include "top/panels.h"

#include <inttypes.h>

#define PROGRESS_WIDTH 10

enum {
    ID,
    USER,
    QUEUE,
    STATE,
    ASKED,
    TIME,
    NAME,
    DETAILS
};

static const struct column columns[] = {
    [ID] = {"JOB", true},
    [USER] = {"USER", .least = 8, .most = 20},
    [QUEUE] = {"QUEUE", .least = 8, .most = 24, .spare = 3},
    [STATE] = {"STATE"},
    [ASKED] = {"ASKED", .least = 7, .most = 32, .spare = 2},
    [TIME] = {"TIME", true, .spare = 1},
    [NAME] = {"NAME", .least = 10, .most = 48},
    [DETAILS] = {"DETAILS", .least = 28},
};

/* Devices first, since the rest may be cut. */
static void add_asked(struct line *line, const json_t *job)
{
    const char *resource;
    json_t *amount;

    for (int wants_basic = 0; wants_basic <= 1; wants_basic++) {
        json_object_foreach(json_object_get(job, "resources"), resource, amount) {
            const json_t *share = strcmp(resource, RESOURCE_GPU) == 0 ? json_object_get(job, "share") : NULL;

            if (is_basic_resource(resource) != wants_basic)
                continue;
            line_separate(line, ",");
            line_add(line, STYLE_PLAIN, "%s=%s", resource,
                     format_quantity(resource, json_number_value(share ?: amount)).text);
        }
    }
}

static void add_name(struct line *line, const json_t *job)
{
    size_t i;
    json_t *word;

    line_add_bytes(line, STYLE_PLAIN, json_object_get(job, "name"));
    if (line->width == 0 && !json_text_is(job, "kind", "hold")) {
        json_array_foreach(json_object_get(job, "command"), i, word) {
            line_separate(line, " ");
            line_add_bytes(line, STYLE_PLAIN, word);
        }
    }
    if (line->width == 0)
        line_add(line, STYLE_FAINT, "(%s)", json_text_at(job, "kind"));
}

static void add_progress(struct line *line, const json_t *tasks)
{
    double total = json_real_at(tasks, "total"), done = json_real_at(tasks, "done"),
           failed = json_real_at(tasks, "failed"), running = json_real_at(tasks, "running");
    /* Failures first, so that even one shows. */
    struct bar_part bar[BAR_PARTS] = {{failed / total, STYLE_BAD, glyph("×", "x")},
                                      {(failed + done) / total, STYLE_GOOD, GLYPH_FULL},
                                      {(failed + done + running) / total, STYLE_GOOD, GLYPH_HOLLOW},
                                      {1, STYLE_FAINT, GLYPH_EMPTY}};

    line_add_bar(line, bar, PROGRESS_WIDTH);
    line_add(line, STYLE_PLAIN, " %.0f/%.0f done", done, total);
    if (failed > 0)
        line_add(line, STYLE_BAD, ", %.0f failed", failed);
    if (running > 0)
        line_add(line, STYLE_PLAIN, ", %.0f running", running);
}

static struct short_text format_seconds(uint64_t usec)
{
    return usec < USEC_PER_SEC ? (struct short_text){"0s"} : format_duration(usec - usec % USEC_PER_SEC);
}

static void add_details(struct line *line, const json_t *job, const json_t *device_names, uint64_t now_usec)
{
    uint64_t started_usec = json_number_at(job, "started_usec"),
             limit_usec = json_number_at(job, "time_limit_usec");
    const json_t *tasks = json_object_get(job, "tasks");
    bool is_running = json_text_is(job, "state", "running");
    size_t i;
    json_t *id;

    if (tasks)
        add_progress(line, tasks);
    json_array_foreach(json_object_get(job, "devices"), i, id) {
        line_separate(line, ",");
        line_add_bytes(line, STYLE_ACTIVE, json_object_get(device_names, json_string_value(id)) ?: id);
    }
    if (*json_text_at(job, "reason")) {
        line_separate(line, "; ");
        line_add_bytes(line, json_object_get(job, "warning") ? STYLE_BAD : STYLE_PLAIN,
                       json_object_get(job, "reason"));
    }
    if (json_object_get(job, "array")) {
        line_separate(line, "; ");
        line_add(line, STYLE_FAINT, "task %" PRIu64 " of #%" PRIu64, json_number_at(job, "task"),
                 json_number_at(job, "array"));
    }
    if (is_running && !tasks && started_usec && limit_usec) {
        line_separate(line, "; ");
        line_add(line, STYLE_FAINT, "%s left",
                 format_seconds(usec_between(now_usec, started_usec + limit_usec)).text);
    }
}

static void add_job(struct cell *cells, const json_t *job, const json_t *device_names, uint64_t now_usec)
{
    uint64_t since_usec = json_number_at(job, "started_usec") ?: json_number_at(job, "submitted_usec");

    line_add(&cells[ID].text, STYLE_PLAIN, "%" PRIu64, json_number_at(job, "id"));
    line_add(&cells[USER].text, STYLE_STRONG, "%s", user_name(json_number_at(job, "uid")));
    if (json_object_get(job, "pool"))
        line_add(&cells[QUEUE].text, STYLE_FAINT, "pool %s", json_text_at(job, "pool"));
    else
        line_add_bytes(&cells[QUEUE].text, STYLE_FAINT, json_object_get(job, "queue"));
    line_add_bytes(&cells[STATE].text, json_text_is(job, "state", "running") ? STYLE_GOOD : STYLE_WARNING,
                   json_object_get(job, "state"));
    add_asked(&cells[ASKED].text, job);
    line_add(&cells[TIME].text, STYLE_PLAIN, "%s", format_seconds(usec_between(since_usec, now_usec)).text);
    add_name(&cells[NAME].text, job);
    add_details(&cells[DETAILS].text, job, device_names, now_usec);
}

struct grid panel_jobs(const struct snapshot *snapshot)
{
    struct grid grid = {columns, ELEMENTS(columns), .if_empty = "Nothing is running or waiting."};
    auto_json json_t *device_names = json_object();
    size_t i;
    json_t *item;

    json_array_foreach(snapshot_list(snapshot, REPLY_DEVICES, "devices"), i, item)
        json_object_set(device_names, json_text_at(item, "id"), json_object_get(item, "name"));
    for (enum reply reply = REPLY_RUNNING; reply <= REPLY_WAITING; reply++)
        json_array_foreach(snapshot_list(snapshot, reply, "jobs"), i, item)
            add_job(grid_add_row(&grid), item, device_names, snapshot->date_usec);
    return grid;
}
