/* AMD and Xilinx Alveo cards under XRT: found in sysfs, and programmed with the vendor's tool. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "common/report.h"
#include "xrt/cards.h"
#include "xrt/xclbin.h"

static void xrt_close(void *state)
{
    fpga_driver_done(state);
    free(state);
}

static int xrt_open(const struct allot_host *host, struct allot_registry *registry, void **ret_state,
                    struct allot_error *err)
{
    struct fpga_driver *driver = must_calloc(1, sizeof *driver);
    int r = fpga_driver_init(driver, host, registry, cards_list_majors, err);
    if (r < 0) {
        xrt_close(driver);
        return r;
    }
    guard_drm_nodes(registry, driver->roots.sys, USER_DRIVER);
    *ret_state = driver;
    return 0;
}

static int xrt_discover(void *state, struct allot_device_sink *sink, struct allot_error *err)
{
    const struct fpga_driver *driver = state;

    fpga_driver_guard(driver, sink->registry);
    return cards_report(&driver->roots, sink, err);
}

static const char *address_of(const struct allot_grant *card)
{
    return card->ids[0] + strlen(CARD_ID_PREFIX);
}

static int run_tool(const struct allot_host *host, const char *tool, const struct allot_grant *card,
                    const char *path, struct allot_error *err)
{
    const char *argv[] = {tool, "program", "--device", address_of(card), "--user", path, NULL};

    return host->run(host, argv, NULL, NULL, err);
}

static int xrt_program(void *state, const struct allot_grant *card, const char *path, struct allot_error *err)
{
    const struct fpga_driver *driver = state;
    if (driver->tool)
        return run_tool(driver->host, driver->tool, card, path, err);

    /* XRT is seldom in a service's PATH. */
    static const char *const names[] = {"xrt-smi", "xbutil"};
    auto_free char *installed = must_format("%s/bin/", getenv("XILINX_XRT") ?: "/opt/xilinx/xrt");
    const char *folders[] = {"", installed};

    for (size_t i = 0; i < ELEMENTS(folders); i++)
        for (size_t j = 0; j < ELEMENTS(names); j++) {
            auto_free char *tool = must_format("%s%s", folders[i], names[j]);
            int r = run_tool(driver->host, tool, card, path, err);
            if (r != -ENOENT)
                return r;
        }
    return error_say(err, ENOENT, "neither xrt-smi nor xbutil is in PATH or %s; set the xrt plugin's `tool`",
                     installed);
}

static int xrt_read_image(void *state, const struct allot_grant *card, char ret_image[ALLOT_IMAGE_SIZE],
                          struct allot_error *err)
{
    const struct fpga_driver *driver = state;

    return card_read_image(&driver->roots, address_of(card), ret_image, err);
}

const struct allot_plugin allot_plugin = {
    .abi = ALLOT_PLUGIN_ABI,
    .size = sizeof(struct allot_plugin),
    .name = "xrt",
    .options = (const char *const[]){"tool", ROOT_SETTINGS, NULL},
    .open = xrt_open,
    .discover = xrt_discover,
    .allocated = fpga_tell_addresses,
    .close = xrt_close,
    .flags = ALLOT_PLUGIN_DISCOVERS_APART | ALLOT_PLUGIN_ALLOCATES_ALL,
    .bitstream_suffix = ".xclbin",
    .inspect = xclbin_inspect,
    .program = xrt_program,
    .read_image = xrt_read_image,
};
