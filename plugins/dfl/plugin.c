/* Cards under the kernel's DFL driver, programmed with OPAE's fpgaconf. A job gets a port, never the
 * management engine (FME), which can reprogram or take away every port of its card. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "common/fpga.h"
#include "common/sysfs.h"
#include "dfl/gbs.h"
#include "dfl/ports.h"

#define RESET_WAIT_USEC (2 * USEC_PER_SEC)
#define RESET_POLL_USEC (20 * USEC_PER_MSEC)

static void list_majors(const struct roots *roots, struct buffer *majors)
{
    majors_add(majors, sysfs_major(roots->proc, "dfl-fme"));
    majors_add(majors, sysfs_major(roots->proc, "dfl-port"));
}

static void dfl_close(void *state)
{
    fpga_driver_done(state);
    free(state);
}

static int dfl_open(const struct allot_host *host, struct allot_registry *registry, void **ret_state,
                    struct allot_error *err)
{
    struct fpga_driver *driver = must_calloc(1, sizeof *driver);
    int r = fpga_driver_init(driver, host, registry, list_majors, err);
    if (r < 0) {
        dfl_close(driver);
        return r;
    }
    *ret_state = driver;
    return 0;
}

static int dfl_discover(void *state, struct allot_device_sink *sink, struct allot_error *err)
{
    const struct fpga_driver *driver = state;
    auto_ports struct buffer ports = {0};

    fpga_driver_guard(driver, sink->registry);
    ports_find(&driver->roots, &ports);
    VECTOR_FOREACH(const struct port, port, &ports)
        port_report(port, &driver->roots, sink);
    return ports.size ? 0 : error_say(err, ENODEV, "no FPGA region has a DFL port");
}

/* Errors outlast the job that caused them, and would be taken for the next one's. */
static int dfl_released(void *state, const struct allot_grant *grant, struct allot_error *err)
{
    const struct fpga_driver *driver = state;
    auto_ports struct buffer ports = {0};

    ports_find(&driver->roots, &ports);
    for (size_t i = 0; i < grant->n_ids; i++) {
        const struct port *port = ports_get(&ports, grant->ids[i]);

        if (port)
            port_clear_errors(port);
    }
    return 0;
}

static int dfl_inspect(void *state, const char *path, struct allot_bitstream *ret_bitstream,
                       struct allot_error *err)
{
    const struct fpga_driver *driver = state;
    auto_ports struct buffer ports = {0};
    int r = gbs_inspect(path, ret_bitstream, err);
    if (r < 0)
        return r;

    /* An image is a promise of what the card will read back. */
    ports_find(&driver->roots, &ports);
    if (!ports_tell_images(&ports, ret_bitstream->value))
        ret_bitstream->image[0] = '\0';
    return 0;
}

static int dfl_program(void *state, const struct allot_grant *card, const char *path, struct allot_error *err)
{
    const struct fpga_driver *driver = state;
    const char *address = card->attribute(card, 0, "pci");
    if (!address)
        return error_say(err, ENODEV, "%s has no PCI address", card->ids[0]);

    /* No --force: a port that something else has open is not ours to reload. */
    const char *argv[] = {driver->tool ?: "fpgaconf", address, path, NULL};
    return driver->host->run(driver->host, argv, NULL, NULL, err);
}

static int dfl_read_image(void *state, const struct allot_grant *card, char ret_image[ALLOT_IMAGE_SIZE],
                          struct allot_error *err)
{
    const struct fpga_driver *driver = state;
    auto_ports struct buffer ports = {0};

    ports_find(&driver->roots, &ports);
    const struct port *port = ports_get(&ports, card->ids[0]);
    if (!port)
        return error_say(err, ENODEV, "%s is gone", card->ids[0]);

    int r;
    uint64_t deadline_usec = steady_usec() + RESET_WAIT_USEC;
    while ((r = port_read_image(port, ret_image, err)) == -EBUSY && steady_usec() < deadline_usec)
        usleep(RESET_POLL_USEC);
    return r;
}

const struct allot_plugin allot_plugin = {
    .abi = ALLOT_PLUGIN_ABI,
    .size = sizeof(struct allot_plugin),
    .name = "dfl",
    .options = (const char *const[]){"tool", ROOT_SETTINGS, NULL},
    .open = dfl_open,
    .discover = dfl_discover,
    .allocated = fpga_tell_addresses,
    .released = dfl_released,
    .close = dfl_close,
    .flags = ALLOT_PLUGIN_DISCOVERS_APART | ALLOT_PLUGIN_ALLOCATES_ALL,
    .bitstream_suffix = ".gbs",
    .inspect = dfl_inspect,
    .program = dfl_program,
    .read_image = dfl_read_image,
};
