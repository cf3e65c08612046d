/* allot cdi: the machine's devices as a Container Device Interface spec. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/cli.h"

#include <ctype.h>
#include <fnmatch.h>
#include <sys/stat.h>

/* The oldest in which a name may begin with a digit, as a PCI address does. */
#define CDI_VERSION "0.5.0"
#define CDI_KIND "allot.io/device"

struct writer {
    struct cli *cli;
    json_t *idle;       /* the variables of a container with no device */
    json_t *entries;    /* the spec's devices */
    struct buffer said; /* strings: the warnings so far */
};

static bool is_cdi_name(const char *name)
{
    for (const char *letter = name; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && (letter == name || !letter[1] || !strchr("_-.:", *letter)))
            return false;
    return *name && strcmp(name, "all") != 0;
}

static void warn_once(struct writer *writer, const char *warning)
{
    if (!strings_contain(&writer->said, warning))
        log_line("%s", warning);
    strings_add(&writer->said, warning);
}

static int fetch_spec(struct cli *cli, json_t *ids, json_t **ret_spec)
{
    auto_json json_t *reply = nullptr;
    int r =
        cli_call(cli, "GetRuntimeSpec", json_pack("{s:o, s:b}", "devices", ids, "inline_cdi", true), &reply);

    if (r == 0)
        *ret_spec = json_incref(json_object_get(reply, "spec"));
    return r;
}

/* An engine that is given several entries keeps the last value of each variable, so none may hide another's
 * device. Nothing needs hiding, as a container has only its own nodes; "void" tells that to NVIDIA's runtime.
 */
static json_t *view_variables(const struct writer *writer, const json_t *spec)
{
    json_t *settings = json_array(), *value;
    const char *name;

    json_object_foreach(json_object_get(spec, "environment"), name, value) {
        bool would_hide = fnmatch("*_VISIBLE_DEVICES", name, 0) == 0 ||
                          json_equal(value, json_object_get(writer->idle, name));

        if (!would_hide || strcmp(json_string_value(value), "void") == 0)
            json_array_append_new(settings, json_sprintf("%s=%s", name, json_string_value(value)));
    }
    return settings;
}

/* Nodes have no numbers here, so that the engine looks them up afresh after a boot. */
static json_t *view_edits(const struct writer *writer, const json_t *spec)
{
    json_t *nodes = json_array(), *mounts = json_array(), *hooks = json_array(), *item;
    size_t i;

    json_array_foreach(json_object_get(spec, "nodes"), i, item)
        json_array_append_new(nodes, json_pack("{s:O, s:s}", "path", item, "permissions", "rw"));
    json_array_foreach(json_object_get(spec, "mounts"), i, item)
        json_array_append_new(mounts,
                              json_pack("{s:s, s:s, s:[ssss]}", "hostPath", json_text_at(item, "host_path"),
                                        "containerPath", json_text_at(item, "container_path"), "options",
                                        json_is_true(json_object_get(item, "read_only")) ? "ro" : "rw",
                                        "nosuid", "nodev", "rbind"));
    json_array_foreach(json_object_get(spec, "hooks"), i, item)
        json_array_append_new(
            hooks, json_pack("{s:s, s:s, s:O*, s:O*}", "hookName", json_text_at(item, "stage"), "path",
                             json_text_at(item, "path"), "args", json_object_get(item, "arguments"), "env",
                             json_object_get(item, "environment")));
    return must(json_pack("{s:o, s:o, s:o, s:o}", "env", view_variables(writer, spec), "deviceNodes", nodes,
                          "mounts", mounts, "hooks", hooks));
}

/* Takes `ids`. */
static int add_entries(struct writer *writer, const struct buffer *names, json_t *ids)
{
    auto_buffer struct buffer warnings = {};
    auto_json json_t *spec = nullptr;

    int r = fetch_spec(writer->cli, ids, &spec);
    if (r < 0)
        return r;

    json_to_strings(json_object_get(spec, "warnings"), &warnings);
    if (json_object_get(spec, "runtime"))
        buffer_printf(&warnings,
                      "CDI cannot name a runtime, so containers need --runtime=%s until the vendor's own CDI "
                      "spec is installed%c",
                      json_text_at(spec, "runtime"), '\0');
    if (json_array_size(json_object_get(spec, "volumes")) > 0)
        strings_add(&warnings, "CDI cannot name volumes, so those that a plugin asks for are left out");
    STRINGS_FOREACH(warning, &warnings)
        warn_once(writer, warning);

    STRINGS_FOREACH(name, names)
        json_array_append_new(writer->entries, json_pack("{s:s, s:o}", "name", name, "containerEdits",
                                                         view_edits(writer, spec)));
    return 0;
}

/* As allot reads it, which is by id first. */
static bool means_another(const json_t *devices, size_t position, const char *name)
{
    for (size_t i = 0; i < json_array_size(devices); i++)
        if (strcmp(json_text_at(json_array_get(devices, i), "id"), name) == 0 ||
            (i < position && strcmp(json_text_at(json_array_get(devices, i), "name"), name) == 0))
            return true;
    return false;
}

static int add_devices(struct writer *writer, const json_t *devices)
{
    auto_json json_t *all = json_array();
    const json_t *device;
    size_t i;

    json_array_foreach(devices, i, device) {
        const char *id = json_text_at(device, "id"), *name = json_text_at(device, "name");
        auto_buffer struct buffer names = {};

        if (is_cdi_name(name) && !means_another(devices, i, name))
            strings_add(&names, name);
        if (is_cdi_name(id))
            strings_add(&names, id);
        if (strcmp(json_text_at(device, "state"), "offline") == 0) {
            log_line("%s is left out, since it is offline: %s", name, json_text_at(device, "reason"));
            continue;
        }
        if (names.size == 0)
            log_line("%s is only in 'all', since CDI does not allow its name", name);

        int r = add_entries(writer, &names, json_pack("[O]", json_object_get(device, "id")));
        if (r < 0)
            return r;
        json_array_append(all, json_object_get(device, "id"));
    }
    if (json_array_size(all) == 0)
        return error_say(&writer->cli->err, ENOENT, "there is no device to write a spec for");
    return add_entries(writer, &(struct buffer){"all", sizeof "all"}, json_incref(all));
}

/* Engines watch the folder, so they must never see half a file. */
static int replace_file(const char *path, const char *text, struct allot_error *err)
{
    auto_free char *draft = must_format("%s.XXXXXX", path), *folder = must(strdup(path));
    struct stat status;

    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_say(err, EINVAL, "%s is not a plain file", path);
    if (strrchr(folder, '/')) {
        *strrchr(folder, '/') = '\0';
        make_directories(folder, 0755);
    }

    auto_close int fd = mkstemp(draft);
    int r = fd < 0 || fchmod(fd, 0644) < 0 ? -errno : fd_write_all(fd, text, strlen(text));
    if (r == 0 && (fsync(fd) < 0 || rename(draft, path) < 0))
        r = -errno;
    if (r < 0 && fd >= 0)
        unlink(draft);
    return r < 0 ? error_set(err, r, "cannot write %s", path) : 0;
}

static int write_cdi(struct cli *cli)
{
    auto_json json_t *listing = nullptr, *idle = nullptr, *entries = json_array();
    const char *output = nullptr;

    while (cli_next_flag(cli, ":o:", (struct option[]){{"output", required_argument, nullptr, 'o'}, {}}) !=
           -1)
        output = optarg;

    int r = cli_expect_arguments(cli, 0, 0, "");
    if (r == 0)
        r = cli_call(cli, "ListDevices", json_object(), &listing);
    if (r == 0)
        r = fetch_spec(cli, json_array(), &idle);
    if (r < 0)
        return r;

    struct writer writer = {cli, json_object_get(idle, "environment"), entries};
    r = add_devices(&writer, json_object_get(listing, "devices"));
    buffer_clear(&writer.said);
    if (r < 0)
        return r;

    auto_json json_t *spec =
        json_pack("{s:s, s:s, s:O}", "cdiVersion", CDI_VERSION, "kind", CDI_KIND, "devices", entries);
    auto_free char *json = must(json_dumps(spec, JSON_INDENT(2))), *text = must_format("%s\n", json);
    if (output)
        return replace_file(output, text, &cli->err);
    fputs(text, stdout);
    return 0;
}

const struct command command_cdi = {
    "cdi",
    write_cdi,
    "Write a CDI spec, by which container engines know the devices",
    "Usage: allot cdi [OPTIONS]\n\n"
    "  -o, --output FILE        Replace this file, and print nothing\n\n"
    "For admins. Each device is " CDI_KIND "=NAME, by its name or its id, and 'all' is every one. Driver\n"
    "libraries come from the vendor's own spec, if one is installed. 'allot run --image' does not need "
    "this.\n\n"
    "Example: allot cdi -o /etc/cdi/allot.json\n",
};
