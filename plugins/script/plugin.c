/* Devices that a program of the admin's prints as JSON. docs/plugins.md gives the format. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/trim.h"
#include "base/units.h"
#include "common/settings.h"
#include "entry.h"
#include "protocol/json.h"
#include "variables.h"

struct script {
    const struct allot_host *host;
    const char *resource;
    const char *name; /* as the config has it */
    struct buffer command;
};

static int read_command(struct script *script, struct allot_error *err)
{
    const struct allot_host *host = script->host;
    const char *const *words = host->option(host, "command");
    if (!words || !words[0] || !words[0][0])
        return host->reject_option(host, "command", err, "script needs a 'command', such as ./find-boards");

    bool is_relative = words[0][0] != '/' && strchr(words[0], '/');
    auto_free char *program =
        is_relative ? must_format("%s/%s", host->config_dir, words[0]) : must(strdup(words[0]));
    script->name = words[0];
    strings_add(&script->command, program);
    while (*++words)
        strings_add(&script->command, *words);
    return 0;
}

static int check_idle_variables(const struct allot_host *host, struct allot_error *err)
{
    for (const char *const *setting = host->option(host, "idle-env"); setting && *setting; setting++)
        if (!strchr(*setting, '=') || !variables_is_name(*setting, strcspn(*setting, "=")))
            return host->reject_option(host, "idle-env", err, "idle-env takes NAME=VALUE, not '%s'",
                                       *setting);
    return 0;
}

static int set_guards(const struct allot_host *host, struct allot_registry *registry, struct allot_error *err)
{
    for (const char *const *text = host->option(host, "guard"); text && *text; text++) {
        uint64_t major;

        if (parse_count(*text, &major, err) < 0 || major == 0 || major > MAJOR_MAX)
            return host->reject_option(host, "guard", err, "guard takes major numbers from 1 to %d, not '%s'",
                                       MAJOR_MAX, *text);
        registry->guard(registry, 'c', (uint32_t)major, 0, MINOR_MAX);
    }
    return 0;
}

static void script_close(void *state)
{
    struct script *script = state;

    buffer_clear(&script->command);
    free(script);
}

static int script_open(const struct allot_host *host, struct allot_registry *registry, void **ret_state,
                       struct allot_error *err)
{
    struct script *script = must_calloc(1, sizeof *script);

    script->host = host;
    int r = setting_text(host, "resource", NULL, &script->resource, err);
    if (r == 0 && !script->resource)
        r = host->reject_option(host, "resource", err, "script needs a 'resource', such as board");
    if (r == 0)
        r = read_command(script, err);
    if (r == 0)
        r = check_idle_variables(host, err);
    if (r == 0)
        r = set_guards(host, registry, err);
    if (r < 0) {
        script_close(script);
        return r;
    }
    registry->set_resource(registry, script->resource);
    *ret_state = script;
    return 0;
}

static int run_script(const struct script *script, const char **ret_output, struct allot_error *err)
{
    auto_free char **argv = strings_array(&script->command);

    int r = script->host->run(script->host, (const char *const *)argv, NULL, ret_output, err);
    if (r == -ENOENT && strchr(argv[0], '/') && access(argv[0], F_OK) == 0)
        return error_say(err, r, "%s: its #! line names no program, or ends in a carriage return",
                         script->name);
    if (r == -ENOENT && strchr(script->name, ' '))
        return error_say(err, r, "there is no program '%s'; give arguments as a list, [PROGRAM, ARGUMENT]",
                         script->name);
    return r;
}

static int parse_output(const char *output, json_t **ret_entries, struct allot_error *err)
{
    json_error_t error;

    output += byte_order_mark_length(output);
    if (!output[strspn(output, " \t\r\n")])
        return error_say(err, EBADMSG, "it printed nothing; with no devices, it must print []");

    auto_json json_t *entries = json_loads(output, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    if (!entries)
        return error_say(err, EBADMSG, "its output is not JSON: line %d, column %d: %s", error.line,
                         error.column, error.text);
    if (!json_is_array(entries))
        return error_say(err, EBADMSG, "it must print a list of devices, [{...}, ...], not %s",
                         json_kind(entries));
    *ret_entries = take_pointer(&entries);
    return 0;
}

static void send_entry(const struct script *script, json_t *entry, size_t position,
                       struct allot_device_sink *sink)
{
    auto_report struct report report = {0};
    struct allot_error mistake;

    if (entry_read(entry, &report, &mistake) < 0)
        report.device.fault =
            report_text(&report, "%s: entry %zu: %s", script->name, position, mistake.message);

    /* allot refuses a device with no id, but keeps its nodes denied. */
    if (report.device.id || report.nodes.size > 0 || report.shared_nodes.size > 0)
        report_send(&report, sink);
    if (!report.device.id)
        sink->add(sink,
                  &(struct allot_device){sizeof(struct allot_device),
                                         report_text(&report, "%s-entry-%zu", script->resource, position),
                                         .fault = report.device.fault});
}

static int script_discover(void *state, struct allot_device_sink *sink, struct allot_error *err)
{
    const struct script *script = state;
    auto_json json_t *entries = NULL;
    const char *output = "";

    int r = run_script(script, &output, err);
    if (r < 0)
        return r;
    r = parse_output(output, &entries, err);
    if (r < 0)
        return error_wrap(err, r, "%s", script->name);

    for (size_t i = 0; i < json_array_size(entries); i++)
        send_entry(script, json_array_get(entries, i), i + 1, sink);
    for (size_t i = 0; i < json_array_size(entries); i++)
        entry_send_links(json_array_get(entries, i), sink);
    return 0;
}

static int script_allocated(void *state, const struct allot_grant *grant, struct allot_runtime_spec *spec,
                            struct allot_error *err)
{
    const struct allot_host *host = ((const struct script *)state)->host;

    if (grant->n_ids > 0)
        variables_set_granted(grant, spec);
    else
        variables_set_all(host->option(host, "idle-env"), spec);
    return 0;
}

const struct allot_plugin allot_plugin = {
    .abi = ALLOT_PLUGIN_ABI,
    .size = sizeof(struct allot_plugin),
    .name = "script",
    .options = (const char *const[]){"resource", "command", "guard", "idle-env", NULL},
    .open = script_open,
    .discover = script_discover,
    .allocated = script_allocated,
    .close = script_close,
    .flags = ALLOT_PLUGIN_DISCOVERS_APART | ALLOT_PLUGIN_ALLOCATES_ALL,
};
