#include "base/cleanup.h"
#include "top/panels.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    NAME,
    RUNNING,
    WAITING,
    RESOURCE,
    USED,
    GUARANTEE,
    MAXIMUM,
    BAR,
    NOTE
};

static const struct column columns[] = {
    [NAME] = {"QUEUE", .least = 12, .most = 40},
    [RUNNING] = {"RUN", true, .spare = 1},
    [WAITING] = {"WAIT", true},
    [RESOURCE] = {"RESOURCE", .least = 8, .most = 24},
    [USED] = {"USED", true},
    [GUARANTEE] = {"GUARANTEE", true},
    [MAXIMUM] = {"MAX", true, .spare = 4},
    [BAR] = {"", .least = 8, .most = 32, .spare = 3},
    [NOTE] = {"", .least = 12, .spare = 2},
};

static double amount_in(const json_t *queue, const char *field, const char *resource)
{
    return json_real_at(json_object_get(queue, field), resource);
}

static void add_name(struct cell *cells, const json_t *queue)
{
    const char *name = json_text_at(queue, "path");
    bool is_draining = json_text_is(queue, "state", "draining");
    uint64_t n_waiting = json_number_at(queue, "waiting");
    int depth = 0;

    /* A draining queue hangs from the root, whatever its path once was. */
    for (const char *dot; (dot = strchr(name, '.')) && (depth == 0 || !is_draining); depth++)
        name = dot + 1;
    line_add(&cells[NAME].text, STYLE_STRONG, "%*s%s", 2 * MAX(depth - 1, 0), "", name);
    line_add(&cells[RUNNING].text, STYLE_PLAIN, "%" PRIu64, json_number_at(queue, "running"));
    line_add(&cells[WAITING].text, n_waiting ? STYLE_WARNING : STYLE_PLAIN, "%" PRIu64, n_waiting);
    if (!json_text_is(queue, "state", "running"))
        line_add_bytes(&cells[NOTE].text, STYLE_BAD, json_object_get(queue, "state"));
}

/* The whole bar is the machine, as in `allot queues`. */
static void add_amounts(struct cell *cells, const json_t *queue, const char *resource, double total)
{
    double used = amount_in(queue, "used", resource), guarantee = amount_in(queue, "guarantee", resource),
           maximum = amount_in(queue, "maximum", resource);
    struct bar_part *bar = cells[BAR].bar;

    line_add(&cells[RESOURCE].text, STYLE_FAINT, "%s", resource);
    line_add(&cells[USED].text, STYLE_PLAIN, "%s", format_quantity(resource, used).text);
    line_add(&cells[GUARANTEE].text, STYLE_PLAIN, "%s", format_quantity(resource, guarantee).text);
    line_add(&cells[MAXIMUM].text, STYLE_PLAIN, "%s", format_quantity(resource, maximum).text);
    if (used > guarantee) {
        line_separate(&cells[NOTE].text, ", ");
        line_add(&cells[NOTE].text, STYLE_WARNING, "borrows %s",
                 format_quantity(resource, used - guarantee).text);
    }
    if (total > 0) {
        bar[0] = (struct bar_part){MIN(used, guarantee) / total, STYLE_ACTIVE, GLYPH_FULL};
        bar[1] = (struct bar_part){used / total, STYLE_WARNING, GLYPH_EXTRA};
        bar[2] = (struct bar_part){guarantee / total, STYLE_ACTIVE, GLYPH_HOLLOW};
        bar[3] = (struct bar_part){maximum / total, STYLE_FAINT, GLYPH_EMPTY};
    }
}

/* Rows are scarce. A queue gets them for the devices that it owns or uses; failing that for vcores and
 * memory; and failing that, one. */
static void add_queue(struct grid *grid, const json_t *queue, json_t *totals)
{
    size_t n_before = grid->n_rows;
    const char *resource, *fallback = NULL;
    json_t *total;

    for (int wants_basic = 0; wants_basic <= 1 && grid->n_rows == n_before; wants_basic++) {
        json_object_foreach(totals, resource, total) {
            if (is_basic_resource(resource) != wants_basic)
                continue;
            fallback = fallback ?: resource;
            if (amount_in(queue, "used", resource) == 0 && amount_in(queue, "guarantee", resource) == 0)
                continue;

            struct cell *cells = grid_add_row(grid);
            if (grid->n_rows == n_before + 1)
                add_name(cells, queue);
            add_amounts(cells, queue, resource, json_number_value(total));
        }
    }
    if (grid->n_rows == n_before && fallback) {
        struct cell *cells = grid_add_row(grid);

        add_name(cells, queue);
        add_amounts(cells, queue, fallback, json_real_at(totals, fallback));
    }
}

struct grid panel_queues(const struct snapshot *snapshot)
{
    struct grid grid = {columns, ELEMENTS(columns), .if_empty = "No queues."};
    const json_t *queues = snapshot_list(snapshot, REPLY_QUEUES, "queues");

    /* The root's figures are in the title. */
    for (size_t i = 1; i < json_array_size(queues); i++)
        add_queue(&grid, json_array_get(queues, i), json_object_get(json_array_get(queues, 0), "maximum"));
    return grid;
}
