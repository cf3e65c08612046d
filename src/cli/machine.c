/* The commands that describe the machine and manage its devices. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "cli/cells.h"
#include "cli/cli.h"
#include "model/resource.h"

#include <inttypes.h>

#define READING_COLUMNS 4

static void add_users(json_t *device)
{
    const json_t *uids = json_object_get(device, "uids");
    json_t *users = json_array();

    for (size_t i = 0; i < json_array_size(uids); i++)
        json_array_append_new(users,
                              json_bytes(user_name((uint64_t)json_integer_value(json_array_get(uids, i)))));
    json_object_set_new(device, "users", users);
    for (const char *const *key = (const char *[]){"outsiders", "bookings", NULL}; *key; key++)
        for (size_t i = 0; i < json_array_size(json_object_get(device, *key)); i++)
            job_add_user(json_array_get(json_object_get(device, *key), i));
}

static void add_detail(struct buffer *details, const char *label, const json_t *bytes)
{
    auto_free char *text = json_dup_bytes(bytes);

    if (text)
        buffer_printf(details, "%s%s%s", details->size ? "  " : "", label, text);
}

static void add_details(struct table *table, const json_t *device)
{
    const json_t *attributes = json_object_get(device, "attributes"),
                 *bitstream = json_object_get(device, "bitstream");
    auto_buffer struct buffer details = {0};

    add_detail(&details, "", json_object_get(device, "reason"));
    bool has_reason = details.size > 0;
    add_detail(&details, "", json_object_get(device, "container"));
    if (!has_reason) {
        add_detail(&details, "", json_object_get(attributes, "model"));
        add_detail(&details, "", json_object_get(attributes, "partition"));
        add_detail(&details, "holds ", json_object_get(bitstream, "name"));
        if (json_is_object(bitstream))
            buffer_printf(&details, " (%.12s)", json_text_at(bitstream, "sha256"));
        add_detail(&details, "", json_object_get(bitstream, "image"));
        if (!json_equal(json_object_get(device, "id"), json_object_get(device, "name")))
            add_detail(&details, "", json_object_get(device, "id"));
    }
    table_add(table, "%s", buffer_text(&details));
}

static void add_readings(struct table *table, const json_t *device)
{
    static const char *const formats[][2] = {
        {"utilization", "%.0f%%"}, {"temperature", "%.0fC"}, {"power", "%.0fW"}};
    const json_t *readings = json_object_get(device, "readings"),
                 *used = json_object_get(readings, "memory_used");
    const char *total = json_text_at(json_object_get(device, "attributes"), "memory");

    table_add(table,
              !used    ? "-"
              : *total ? "%.1f/%.1fGi"
                       : "%.1fGi",
              json_number_value(used) / 1024, strtod(total, NULL) / 1024);
    for (size_t i = 0; i < ELEMENTS(formats); i++) {
        const json_t *reading = json_object_get(readings, formats[i][0]);

        table_add(table, reading ? formats[i][1] : "-", json_number_value(reading));
    }
}

/* A device has a row for each of its holders, outsiders and bookings, and only the first describes it. */
struct device_rows {
    struct table *table;
    const json_t *device;
    bool with_readings;
    size_t count;
};

/* `note` may be NULL. */
static void add_row(struct device_rows *rows, const char *state, const char *job, const json_t *user,
                    const char *note)
{
    struct table *table = rows->table;
    const json_t *device = rows->device;
    bool is_first = rows->count++ == 0;

    if (is_first)
        table_add_bytes(table, json_object_get(device, "name"));
    else
        table_add(table, "%s", "");
    if (is_first && json_object_get(device, "pool"))
        table_add(table, "%s (pool %s)", json_text_at(device, "resource"), json_text_at(device, "pool"));
    else
        table_add(table, "%s", is_first ? json_text_at(device, "resource") : "");
    table_add(table, "%s", is_first ? json_text_at(device, "state") : state);
    table_add(table, "%s", job);
    table_add_bytes(table, user);
    if (rows->with_readings && is_first)
        add_readings(table, device);
    for (int i = 0; rows->with_readings && !is_first && i < READING_COLUMNS; i++)
        table_add(table, "%s", "");
    if (note || !is_first)
        table_add(table, "%s", note ?: "");
    else
        add_details(table, device);
}

static void add_rows(struct table *table, const json_t *device, bool with_readings)
{
    struct device_rows rows = {table, device, with_readings};
    json_t *item;
    size_t i;

    json_array_foreach(json_object_get(device, "jobs"), i, item) {
        double share = json_number_value(json_array_get(json_object_get(device, "shares"), i));
        auto_free char *job =
            must_format(share > 0 && share < 1 ? "%lld (%g)" : "%lld", json_integer_value(item), share);

        add_row(&rows, "", job, json_array_get(json_object_get(device, "users"), i), NULL);
    }
    json_array_foreach(json_object_get(device, "outsiders"), i, item) {
        auto_free char *name = json_dup_bytes(json_object_get(item, "name"));
        auto_free char *note =
            must_format("%s (pid %" PRIu64 "), outside allot", name ?: "", json_number_at(item, "pid"));

        add_row(&rows, "", "-", json_object_get(item, "user"), note);
    }
    if (rows.count == 0)
        add_row(&rows, "", "-", NULL, NULL);
    json_array_foreach(json_object_get(device, "bookings"), i, item) {
        uint64_t starts_usec = json_number_at(item, "starts_usec");
        auto_free char *job = must_format("%" PRIu64, json_number_at(item, "job"));
        auto_free char *note =
            must_format("from %s for %s", format_date(starts_usec).text,
                        format_duration(json_number_at(item, "ends_usec") - starts_usec).text);

        add_row(&rows, "booked", job, json_object_get(item, "user"), note);
    }
}

static int list_devices(struct cli *cli)
{
    auto_json json_t *reply = NULL;
    int as_json = cli_fetch_listing(cli, "ListDevices", &reply);
    if (as_json < 0)
        return as_json;

    const json_t *devices = json_object_get(reply, "devices");
    for (size_t i = 0; i < json_array_size(devices); i++)
        add_users(json_array_get(devices, i));
    if (as_json) {
        print_json(devices, false);
        return 0;
    }

    bool with_readings = false;
    for (size_t i = 0; i < json_array_size(devices); i++)
        with_readings |= json_object_size(json_object_get(json_array_get(devices, i), "readings")) > 0;

    struct table table = table_new(
        with_readings ? (const char *[]){"DEVICE", "RESOURCE", "STATE", ">JOB", "USER", ">MEMORY", ">USE",
                                         ">TEMP", ">POWER", "~DETAILS", NULL}
                      : (const char *[]){"DEVICE", "RESOURCE", "STATE", ">JOB", "USER", "~DETAILS", NULL});
    for (size_t i = 0; i < json_array_size(devices); i++)
        add_rows(&table, json_array_get(devices, i), with_readings);
    table_print(&table);
    fflush(stdout);
    if (json_array_size(devices) == 0)
        log_line("no devices were found; see 'allot info' and allot.yaml(5)");
    if (strcmp(json_text_at(reply, "isolation"), "enforced") != 0)
        log_line("isolation is advisory; see 'allot info'");
    return 0;
}

const struct command command_devices = {
    "devices",
    list_devices,
    "List the devices, and who holds each",
    "Usage: allot devices [--json]\n\n"
    "A device is free, programming, busy, releasing (between two jobs), occupied (in use outside allot),\n"
    "draining, drained, offline, or fenced (it failed, and waits for 'allot resume'). It has a row for each\n"
    "holder, with its part if it shares, and for each outsider and booking. Readings are from its last "
    "health\n"
    "check. --json adds its attributes and processes.\n",
};

static int set_drain(struct cli *cli, const char *method, const char *reason)
{
    int r = cli_expect_arguments(cli, 1, -1, "a device");

    for (int i = optind; r == 0 && i < cli->argc; i++) {
        auto_json json_t *reply = NULL;

        r = cli_call(
            cli, method,
            json_pack("{s:o, s:o*}", "device", json_bytes(cli->argv[i]), "reason", json_bytes(reason)),
            &reply);
        const json_t *device = json_object_get(reply, "device");
        if (r == 0)
            printf("%s is %s\n", json_text_at(device, "name"), json_text_at(device, "state"));
    }
    return r;
}

static int drain_devices(struct cli *cli)
{
    const char *reason = NULL;

    while (cli_next_flag(cli, ":", (struct option[]){{"reason", required_argument, NULL, 'r'}, {0}}) != -1)
        reason = optarg;
    return set_drain(cli, "Drain", reason);
}

const struct command command_drain = {
    "drain",
    drain_devices,
    "Take devices out of service, letting their jobs finish",
    "Usage: allot drain [--reason TEXT] DEVICE...\n\n"
    "  --reason TEXT   Shown to whoever waits for the device\n\n"
    "For admins. It lasts across restarts, until 'allot resume'.\n",
};

static int resume_devices(struct cli *cli)
{
    cli_read_switches(cli, ":", (struct option[]){{0}});
    return set_drain(cli, "Resume", NULL);
}

const struct command command_resume = {
    "resume",
    resume_devices,
    "Put drained or fenced devices back in service",
    "Usage: allot resume DEVICE...\n\nFor admins. A device that is offline is also looked for again.\n",
};

static int describe_machine(struct cli *cli)
{
    auto_json json_t *reply = NULL;
    int as_json = cli_fetch_listing(cli, "GetMachine", &reply);
    if (as_json > 0)
        print_json(reply, false);
    if (as_json != 0)
        return as_json < 0 ? as_json : 0;

    struct table table = table_new((const char *[]){"", "", NULL});
    table_add(&table, "daemon");
    table_add(&table, "allotd %s, pid %" PRIu64 ", at %s", json_text_at(reply, "version"),
              json_number_at(reply, "pid"), cli->client->socket_path);
    table_add(&table, "isolation");
    table_add(&table, "%s", json_text_at(reply, "isolation"));
    if (*json_text_at(reply, "notice")) {
        table_add(&table, "notice");
        table_add_bytes(&table, json_object_get(reply, "notice"));
    }

    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(reply, "resources"), i, item) {
        const char *name = json_text_at(item, "name");

        if (json_object_get(item, "pool"))
            table_add(&table, "%s (pool %s)", name, json_text_at(item, "pool"));
        else
            table_add(&table, "%s", name);
        table_add(&table, "%s of %s in use", format_used(name, json_object_get(item, "used")).text,
                  format_amount(name, json_number_at(item, "total")).text);
    }
    json_array_foreach(json_object_get(reply, "plugins"), i, item) {
        const char *reason = json_text_at(item, "reason");

        table_add(&table, "plugin %s", json_text_at(item, "name"));
        table_add(&table, "%s%s%s", json_text_at(item, "state"), *reason ? ": " : "", reason);
    }
    table_print(&table);
    return 0;
}

const struct command command_info = {
    "info",
    describe_machine,
    "Show the daemon, its isolation, its resources and its plugins",
    "Usage: allot info [--json]\n",
};
