/* The short values that people write in flags and files. */
#include "base/clock.h"
#include "base/text.h"
#include "cli/ids.h"
#include "cli/when.h"
#include "client/convert.h"
#include "complete/help.h"
#include "fuzz.h"
#include "model/condition.h"
#include "model/tasks.h"

#include "cli/report.c"  // NOLINT(bugprone-suspicious-include): for parse_local_date
#include "web/address.c" // NOLINT(bugprone-suspicious-include): to parse an address without listening on it

#include <math.h>

/* Noon on the day before the clocks go forward in the zone below. */
#define NOW_USEC (1806145200 * USEC_PER_SEC)

static void read_quantity(const char *text, size_t size)
{
    struct allot_error err;
    uint64_t value, again;
    double decimal;

    if (parse_decimal(text, &decimal))
        assert(!isnan(decimal) && decimal >= 0);
    succeeds(parse_flag(text, &(bool){}, &err), &err);
    if (succeeds(parse_count(text, &value, &err), &err))
        assert(value <= AMOUNT_MAX && value == strtoull(text, nullptr, 10));
    if (succeeds(parse_count_with_unit(text, &value, &err), &err))
        assert(value <= AMOUNT_MAX);
    if (succeeds(parse_memory(text, &value, &err), &err))
        assert(parse_memory(format_memory(value).text, &again, &err) == 0 && again == value);
    if (succeeds(parse_duration(text, &value, &err), &err))
        assert(parse_duration(format_duration(value).text, &again, &err) == 0 && again <= value);
}

static void read_resources(const char *text, size_t size)
{
    struct amounts amounts = {};
    struct allot_error err;
    char again[RESOURCE_NAME_MAX];

    auto_json json_t *needs = json_object();
    succeeds(convert_needs(text, text, needs, &err), &err);
    if (!succeeds(amounts_parse(&amounts, text, &err), &err))
        return;
    for (const struct named_amount *item = amounts.items; item < amounts.items + amounts.count; item++) {
        assert(item->amount <= AMOUNT_MAX);
        assert(resource_canonical_name(item->name, again, &err) == 0 && strcmp(again, item->name) == 0);
    }
}

static void read_time(const char *text, size_t size)
{
    struct allot_error err;
    uint64_t usec;

    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", false);
    if (succeeds(when_parse(text, NOW_USEC, &usec, &err), &err))
        assert(usec > 0 && usec <= INT64_MAX && *format_date(usec).text);
    if (parse_local_date(text, &usec))
        assert(usec <= INT64_MAX);
}

static void read_array(const char *text, size_t size)
{
    auto_buffer struct buffer ranges = {};
    struct task_cursor cursor = {};
    struct allot_error err;

    if (!succeeds(tasks_parse(text, &ranges, &(uint64_t){}, &err), &err))
        return;

    uint64_t count = tasks_count(&ranges), least = 0;
    assert(count <= TASKS_MAX);
    for (uint64_t position = 0; position < count; position += 1 + count / 16) {
        uint64_t id = tasks_id_at(&ranges, &cursor, position);

        assert(id >= least && tasks_contain(&ranges, id));
        least = id + 1;
    }
}

static void read_id(const char *text, size_t size)
{
    struct allot_error err;
    struct job_name name;
    struct node_range node, again;

    if (succeeds(job_name_parse(text, &name, &err), &err))
        assert(name.id == strtoull(text, nullptr, 10) && name.is_task == (strchr(text, '.') != nullptr));
    if (node_parse(text, &node))
        assert(node_parse(node_format(node).text, &again) && memcmp(&node, &again, sizeof node) == 0);
}

static void read_condition(const char *text, size_t size)
{
    static const char attributes[] = "model\0GeForce RTX 3090\0memory\00024576\0numa\0000";
    __attribute__((cleanup(machine_done))) struct machine machine;
    auto_request struct request request = {};
    auto_buffer struct buffer description = {};
    struct allot_error err;

    machine_init(&machine, 8, 1024);
    struct device *device = machine_append_device(&machine, "gpu0");
    device->resource = (size_t)machine_ensure_resource(&machine, RESOURCE_GPU);
    machine.resources[device->resource].of_devices = true;
    buffer_append(&device->attributes, attributes, sizeof attributes);
    request_set_amount(&request, device->resource, 1);

    if (!succeeds(condition_add_written(&machine, text, &request, &err), &err))
        return;
    conditions_describe(&machine, &request, device->resource, &description);
    assert(strings_count(&request.conditions) == 1 && description.size > 0);
    if (!request_accepts(&machine, &request, device))
        conditions_describe_offer(&machine, &request, device->resource, &description);
}

static void read_bytes(const char *text, size_t size)
{
    auto_buffer struct buffer shown = {};
    auto_json json_t *encoded = json_bytes(text);
    auto_free char *decoded = json_dup_bytes(encoded);

    assert(decoded && strcmp(decoded, text) == 0);
    text_append_printable(&shown, text);
    for (size_t i = 0; i < shown.size; i++)
        assert((unsigned char)shown.data[i] >= ' ');

    auto_json json_t *utf8 = json_string(buffer_text(&shown)), *foreign = json_stringn(text, size);
    assert(utf8);
    free(json_dup_bytes(foreign));
}

static void read_address(const char *text, size_t size)
{
    union address address;
    struct allot_error err;

    succeeds(parse_address(text, &address, &err), &err);
    if (address_names_loopback(text))
        assert(strncmp(text, "127.", 4) == 0 || strncasecmp(text, "localhost", 9) == 0 || *text == '[');
}

static void read_help(const char *text, size_t size)
{
    auto_free char *listing = must(strdup(text)), *usage = must(strdup(text));
    auto_buffer struct buffer commands = {};
    auto_help struct help help = {};

    help_parse_commands(listing, &commands);
    assert(strings_count(&commands) % 2 == 0);
    help_parse("run", usage, &help);
    assert(help_find_flag(&help, "--help", strlen("--help")));
}

const struct parser parsers[] = {
    {'q', read_quantity},  {'r', read_resources}, {'t', read_time},    {'a', read_array}, {'i', read_id},
    {'c', read_condition}, {'b', read_bytes},     {'w', read_address}, {'h', read_help},  {},
};
