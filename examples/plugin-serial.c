/*
 * A whole plugin, which shares boards on USB serial ports. udev names each port after its board, as in
 * usb-FTDI_Dual_RS232_FT4X-if01-port0, so a board keeps its id wherever it is plugged in, and a job gets all
 * of its ports.
 *
 *   cc -shared -fPIC -o serial.so plugin-serial.c $(pkg-config --cflags allot)
 *   allot plugin check ./serial.so match=FTDI
 */
#include <allot/plugin.h>
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>

#define PORTS_MAX 32

static const struct allot_host *host;
static char pattern[4096];

static int serial_open(const struct allot_host *given, struct allot_registry *registry, void **ret_state,
                       struct allot_error *err)
{
    const char *const *match = given->option(given, "match"), *const *folder = given->option(given, "folder");

    /* With no setting it would take every port, even someone's console. */
    if (!match || !match[0] || match[1])
        return given->reject_option(given, "match", err, "serial needs one 'match', such as FTDI");
    if (folder && (!folder[0] || folder[0][0] != '/' || folder[1]))
        return given->reject_option(given, "folder", err, "folder takes one absolute path");
    snprintf(pattern, sizeof pattern, "%s/*%s*", folder ? folder[0] : "/dev/serial/by-id", match[0]);
    registry->set_resource(registry, "board");
    host = given;
    *ret_state = NULL;
    return 0;
}

/* The length of a port's path without its last "-ifNN...", which leaves the board's name. */
static size_t board_length(const char *path)
{
    size_t length = strlen(path);

    for (const char *at = strrchr(path, '/'); (at = strstr(at + 1, "-if"));)
        length = (size_t)(at - path);
    return length;
}

static int serial_discover(void *state, struct allot_device_sink *sink, struct allot_error *err)
{
    glob_t ports;

    (void)state;
    if (glob(pattern, 0, NULL, &ports) != 0)
        return host->fail(err, ENODEV, "no port matches %s", pattern);

    /* The paths are sorted, so a board's ports are together. */
    for (char **port = ports.gl_pathv; *port;) {
        const char *first = *port, *name = strrchr(first, '/') + 1;
        size_t length = board_length(first), n_nodes = 0;
        struct allot_node nodes[PORTS_MAX];
        char id[256];

        while (*port && n_nodes < PORTS_MAX && board_length(*port) == length &&
               !strncmp(*port, first, length))
            nodes[n_nodes++] = (struct allot_node){.path = *port++};
        snprintf(id, sizeof id, "%.*s", (int)(first + length - name), name);
        sink->add(sink, &(struct allot_device){.size = sizeof(struct allot_device),
                                               .id = id,
                                               .nodes = nodes,
                                               .n_nodes = n_nodes,
                                               .attributes = &(struct allot_attribute){"port", first},
                                               .n_attributes = 1});
    }
    globfree(&ports);
    return 0;
}

/* Sets the job's first port. For a job with no board, it removes the submitter's variable. */
static int serial_allocated(void *state, const struct allot_grant *grant, struct allot_runtime_spec *spec,
                            struct allot_error *err)
{
    (void)state, (void)err;
    spec->set_env(spec, "SERIAL_PORT", grant->n_ids > 0 ? grant->attribute(grant, 0, "port") : NULL);
    return 0;
}

const struct allot_plugin allot_plugin = {
    .abi = ALLOT_PLUGIN_ABI,
    .size = sizeof(struct allot_plugin),
    .name = "serial",
    .options = (const char *const[]){"match", "folder", NULL},
    .open = serial_open,
    .discover = serial_discover,
    .allocated = serial_allocated,
    .flags = ALLOT_PLUGIN_DISCOVERS_APART,
};
