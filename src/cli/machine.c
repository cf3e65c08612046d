/* The commands that describe the machine and manage its devices. */
#include "base/cleanup.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/table.h"
#include "model/resource.h"

#include <inttypes.h>

static void add_users(json_t *device)
{
    const json_t *uids = json_object_get(device, "uids");
    json_t *users = json_array();

    for (size_t i = 0; i < json_array_size(uids); i++)
        json_array_append_new(users,
                              json_bytes(user_name((uint64_t)json_integer_value(json_array_get(uids, i)))));
    json_object_set_new(device, "users", users);
}

static void add_row(struct table *table, const json_t *device)
{
    const json_t *job = json_array_get(json_object_get(device, "jobs"), 0);
    const json_t *model = json_object_get(json_object_get(device, "attributes"), "model");
    auto_free char *reason = json_dup_bytes(json_object_get(device, "reason")),
                   *model_name = json_dup_bytes(model);
    bool has_own_name = !json_equal(json_object_get(device, "id"), json_object_get(device, "name"));

    table_add_bytes(table, json_object_get(device, "name"));
    table_add_bytes(table, json_object_get(device, "resource"));
    table_add_bytes(table, json_object_get(device, "state"));
    if (job)
        table_add(table, "%lld", json_integer_value(job));
    else
        table_add(table, "-");
    table_add_bytes(table, json_array_get(json_object_get(device, "users"), 0));
    if (reason)
        table_add(table, "%s", reason);
    else
        table_add(table, "%s%s%s", model_name ?: "", model_name ? "  " : "",
                  has_own_name ? json_text_at(device, "id") : "");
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

    struct table table =
        table_new((const char *[]){"DEVICE", "RESOURCE", "STATE", ">JOB", "USER", "~DETAILS", NULL});
    for (size_t i = 0; i < json_array_size(devices); i++)
        add_row(&table, json_array_get(devices, i));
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
    "A device is free, busy, releasing (between two jobs), draining, drained or offline.\n",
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
    "Put drained devices back in service",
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

        table_add(&table, "%s", name);
        table_add(&table, "%s of %s in use", format_amount(name, json_number_at(item, "used")).text,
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
