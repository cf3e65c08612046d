/* The commands that show the queues and reload them. */
#include "base/cleanup.h"
#include "base/text.h"
#include "cli/cells.h"
#include "cli/cli.h"
#include "model/resource.h"

#include <inttypes.h>
#include <langinfo.h>

#define BAR_CELLS 20

enum cell {
    CELL_USED,
    CELL_BORROWED,
    CELL_OWNED,
    CELL_BORROWABLE
};

/* The whole bar is the machine. Anything in use gets at least one cell. */
static void add_bar(struct table *table, double used, uint64_t guarantee, uint64_t maximum, uint64_t total)
{
    static const char *const plain[] = {"#", "+", "-", "."}, *const drawn[] = {"█", "▓", "░", "·"};
    const char *const *glyphs = strcmp(nl_langinfo(CODESET), "UTF-8") == 0 ? drawn : plain;
    auto_buffer struct buffer bar = {0};

    for (uint64_t i = 0; i < BAR_CELLS; i++) {
        uint64_t amount = i * total / BAR_CELLS;

        if ((double)(i * total) < used * BAR_CELLS)
            buffer_printf(&bar, "%s", glyphs[amount < guarantee ? CELL_USED : CELL_BORROWED]);
        else if (amount < maximum)
            buffer_printf(&bar, "%s", glyphs[amount < guarantee ? CELL_OWNED : CELL_BORROWABLE]);
    }
    table_add(table, "%s", buffer_text(&bar));
}

static uint64_t amount_in(const json_t *queue, const char *field, const char *resource)
{
    return json_number_at(json_object_get(queue, field), resource);
}

static double used_in(const json_t *queue, const char *resource)
{
    return json_number_value(json_object_get(json_object_get(queue, "used"), resource));
}

/* Devices always; vcores and memory only where they matter to this queue, unless there is nothing else. */
static bool is_worth_a_row(const json_t *queue, const json_t *root, const char *resource)
{
    uint64_t guarantee = amount_in(queue, "guarantee", resource),
             total = amount_in(root, "maximum", resource);
    bool is_basic = strcmp(resource, RESOURCE_VCORES) == 0 || strcmp(resource, RESOURCE_MEMORY) == 0;

    return !is_basic || json_object_size(json_object_get(root, "maximum")) <= 2 ||
           used_in(queue, resource) > 0 || (guarantee > 0 && guarantee < total) ||
           amount_in(queue, "maximum", resource) < total;
}

static void add_heading(struct table *table, const json_t *queue)
{
    const char *path = json_text_at(queue, "path"), *name = path, *state = json_text_at(queue, "state");
    int depth = 0;

    /* A draining queue hangs from the root, whatever its path once was. */
    for (const char *dot; (dot = strchr(name, '.')) && (depth == 0 || strcmp(state, "draining") != 0);
         depth++)
        name = dot + 1;
    table_add(table, "%*s%s", 2 * depth, "", name);
    table_add(table, "%s", state);
    table_add(table, "%" PRIu64, json_number_at(queue, "running"));
    table_add(table, "%" PRIu64, json_number_at(queue, "waiting"));
}

static void add_rows(struct table *table, const json_t *queue, const json_t *root)
{
    static const char *const fields[] = {"used", "guarantee", "maximum"};
    bool is_first = true;
    const char *resource;
    json_t *total;

    json_object_foreach(json_object_get(root, "maximum"), resource, total) {
        if (!is_worth_a_row(queue, root, resource))
            continue;
        if (is_first)
            add_heading(table, queue);
        for (int i = 0; !is_first && i < 4; i++)
            table_add(table, "%s", "");
        is_first = false;

        table_add(table, "%s", resource);
        for (size_t i = 0; i < ELEMENTS(fields); i++)
            table_add(
                table, "%s",
                format_used(resource, json_object_get(json_object_get(queue, fields[i]), resource)).text);
        add_bar(table, used_in(queue, resource), amount_in(queue, "guarantee", resource),
                amount_in(queue, "maximum", resource), (uint64_t)json_integer_value(total));
    }
}

static int list_queues(struct cli *cli)
{
    auto_json json_t *reply = NULL;
    int as_json = cli_fetch_listing(cli, "ListQueues", &reply);
    if (as_json < 0)
        return as_json;

    const json_t *queues = json_object_get(reply, "queues");
    if (as_json) {
        print_json(queues, false);
        return 0;
    }

    struct table table = table_new((const char *[]){"QUEUE", "STATE", ">RUNNING", ">WAITING", "RESOURCE",
                                                    ">USED", ">GUARANTEE", ">MAXIMUM", "USE", NULL});
    for (size_t i = 0; i < json_array_size(queues); i++)
        add_rows(&table, json_array_get(queues, i), json_array_get(queues, 0));
    table_print(&table);
    return 0;
}

const struct command command_queues = {
    "queues",
    list_queues,
    "Show the queues, with their use against their guarantees",
    "Usage: allot queues [--json]\n\n"
    "A full bar is the whole machine. From left to right: in use within the guarantee (█ or #), borrowed (▓ "
    "or +),\n"
    "guaranteed but unused (░ or -), and open to borrowing (· or .).\n",
};

static int reload_config(struct cli *cli)
{
    auto_json json_t *reply = NULL;
    auto_buffer struct buffer notes = {0};

    cli_read_switches(cli, ":", (struct option[]){{0}});
    int r = cli_expect_arguments(cli, 0, 0, "");
    if (r == 0)
        r = cli_call(cli, "Reload", json_object(), &reply);
    json_to_strings(json_object_get(reply, "notes"), &notes);
    STRINGS_FOREACH(note, &notes)
        log_line("%s", note);
    return r;
}

const struct command command_reload = {
    "reload",
    reload_config,
    "Apply the config file as it now is, all or nothing",
    "Usage: allot reload\n\n"
    "For admins. Everything but 'devices' and 'isolation' may change. A queue that is removed while it has "
    "jobs drains.\n",
};
