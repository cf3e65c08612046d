#include "container/engine.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/places.h"
#include "base/spawn.h"
#include "base/text.h"
#include "container/gate.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/wait.h>

static bool is_podman(const char *engine)
{
    return strstr(basename(engine), "podman") != nullptr;
}

bool engine_knows_cdi(const char *engine)
{
    char *argv[] = {(char *)engine, "info", "--format={{if .CDISpecDirs}}has CDI folders{{end}}", nullptr};
    auto_buffer struct buffer said = {};
    struct allot_error unused;
    int status;
    pid_t pid;

    if (is_podman(engine))
        return true;

    auto_close int fd = memfd_create("engine", MFD_CLOEXEC);
    return fd >= 0 && spawn_helper(argv, environ, fd, nullptr, 0, &pid, &unused) == 0 &&
           waitpid(pid, &status, 0) == pid && status == 0 && lseek(fd, 0, SEEK_SET) == 0 &&
           fd_read_all(fd, SIZE_MAX, &said) == 0 && strstr(buffer_text(&said), "has CDI folders");
}

[[gnu::format(printf, 2, 3)]] static void add_word(struct buffer *words, const char *format, ...)
{
    auto_free char *word = nullptr;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&word, format, arguments);
    va_end(arguments);
    strings_add(words, must(length < 0 ? nullptr : word));
}

/* The engines read --mount as a line of CSV, so a quoted field may hold anything. */
static void add_field(struct buffer *words, const char *key, const char *value)
{
    buffer_printf(words, ",\"%s=", key);
    for (; *value; value++)
        buffer_printf(words, *value == '"' ? "%c\"" : "%c", *value);
    buffer_printf(words, "\"");
}

static void add_mount(struct buffer *words, const char *type, const char *source, const char *target,
                      bool is_read_only, const char *driver)
{
    buffer_printf(words, "--mount=type=%s%s", type, is_read_only ? ",readonly" : "");
    add_field(words, "source", source);
    add_field(words, "target", target);
    if (driver)
        add_field(words, "volume-driver", driver);
    buffer_append(words, "", 1);
}

static void add_storage(struct buffer *words, const json_t *spec, bool for_podman)
{
    const json_t *item;
    size_t i;

    json_array_foreach(json_object_get(spec, "mounts"), i, item)
        add_mount(words, "bind", json_text_at(item, "host_path"), json_text_at(item, "container_path"),
                  json_is_true(json_object_get(item, "read_only")), nullptr);
    /* podman takes a driver only when a volume is made beforehand. */
    json_array_foreach(json_object_get(spec, "volumes"), i, item)
        add_mount(words, "volume", json_text_at(item, "name"), json_text_at(item, "container_path"),
                  json_is_true(json_object_get(item, "read_only")),
                  for_podman ? nullptr : json_string_value(json_object_get(item, "driver")));
}

static int add_devices(struct buffer *words, const json_t *spec, struct allot_error *err)
{
    auto_buffer struct buffer nodes = {}, names = {};

    json_to_strings(json_object_get(spec, "nodes"), &nodes);
    STRINGS_FOREACH(node, &nodes) {
        if (strchr(node, ':'))
            return error_say(err, EINVAL, "engines cannot take the node %s, which has ':' in its path", node);
        add_word(words, "--device=%s", node);
    }
    json_to_strings(json_object_get(spec, "cdi_devices"), &names);
    STRINGS_FOREACH(name, &names)
        add_word(words, "--device=%s", name);
    return 0;
}

static void add_variables(struct buffer *words, const json_t *spec)
{
    static const char *const inherited[] = {"TERM", "USER", "LOGNAME"};
    const char *name;
    json_t *value;

    for (size_t i = 0; i < ELEMENTS(inherited); i++)
        if (getenv(inherited[i]))
            add_word(words, "--env=%s", inherited[i]);
    json_object_foreach(json_object_get(spec, "environment"), name, value)
        add_word(words, "--env=%s=%s", name, json_string_value(value) ?: "");
}

/* Whatever user the image names, the command is the submitter to the kernel. */
static void add_identity(struct buffer *words, bool for_podman)
{
    if (for_podman && getuid() != 0) {
        add_word(words, "--user=0:0");
        add_word(words, "--group-add=keep-groups");
        return;
    }

    int n_groups = getgroups(0, nullptr);
    auto_free gid_t *groups = must_calloc((size_t)n_groups + 1, sizeof *groups);
    n_groups = getgroups(n_groups, groups);
    for (int i = 0; i < n_groups; i++)
        add_word(words, "--group-add=%u", groups[i]);
    add_word(words, "--user=%u:%u", getuid(), getgid());
    add_word(words, "--userns=host");
    if (getuid() != 0)
        add_word(words, "--env=HOME=/tmp");
}

/* Docker has its runtimes' names in its config. podman is given the program. */
static void add_runtime(struct buffer *words, const char *name, bool for_podman)
{
    auto_free char *program = must_format("%s-container-runtime", name);
    auto_free char *path = for_podman ? find_program(program) : nullptr;

    add_word(words, "--runtime=%s", path ?: name);
}

static int write_command(const struct container *container, const json_t *spec, struct buffer *words,
                         struct allot_error *err)
{
    /* Like any job, it has the host's network and shared memory, and can read its cgroup's limits. Its input,
     * output and signals go through the gate. */
    static const char *const always[] = {
        "run",
        "--rm",
        "--init=false",
        "--sig-proxy=false",
        "--no-healthcheck",
        "--network=host",
        "--ipc=host",
        "--cgroupns=host",
        "--security-opt=label=disable",
        "--security-opt=no-new-privileges",
    };
    bool for_podman = is_podman(container->engine);
    auto_free char *directory = getcwd(nullptr, 0);
    char gate[PATH_MAX];

    int r = directory ? installed_path(GATE_PROGRAM, gate, err)
                      : error_set(err, errno, "cannot find the current directory");
    if (r < 0)
        return r;

    strings_add(words, container->engine);
    for (size_t i = 0; i < ELEMENTS(always); i++)
        strings_add(words, always[i]);
    add_word(words, "--label=io.allot.job=%" PRIu64, container->job_id);
    add_word(words, "--entrypoint=" GATE_PATH);
    add_mount(words, "bind", gate, GATE_PATH, true, nullptr);
    add_mount(words, "bind", container->socket_path, GATE_SOCKET_PATH, false, nullptr);
    if (strcmp(directory, "/") != 0) {
        add_mount(words, "bind", directory, directory, false, nullptr);
        add_word(words, "--workdir=%s", directory);
    }
    if (json_object_get(spec, "runtime"))
        add_runtime(words, json_text_at(spec, "runtime"), for_podman);
    add_identity(words, for_podman);
    add_variables(words, spec);
    add_storage(words, spec, for_podman);
    r = add_devices(words, spec, err);

    buffer_append(words, container->options.data, container->options.size);
    strings_add(words, "--");
    strings_add(words, container->image);
    return r;
}

int engine_start(const struct container *container, const json_t *spec, pid_t *ret_pid,
                 struct allot_error *err)
{
    auto_buffer struct buffer words = {};
    int r = write_command(container, spec, &words, err);
    if (r < 0)
        return r;

    auto_free char **argv = strings_array(&words);
    return spawn_helper(argv, environ, STDERR_FILENO, nullptr, 0, ret_pid, err);
}
