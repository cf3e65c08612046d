#include "common/fpga.h"

#include "common/sysfs.h"

#include <stdlib.h>

static bool majors_contain(const struct buffer *majors, int major)
{
    VECTOR_FOREACH(const int, each, majors)
        if (*each == major)
            return true;
    return false;
}

void majors_add(struct buffer *majors, int major)
{
    if (major >= 0 && !majors_contain(majors, major))
        buffer_append(majors, &major, sizeof major);
}

int fpga_driver_init(struct fpga_driver *driver, const struct allot_host *host,
                     struct allot_registry *registry, major_lister *list_majors, struct allot_error *err)
{
    *driver = (struct fpga_driver){.host = host, .list_majors = list_majors};

    int r = roots_read(host, &driver->roots, err);
    if (r == 0)
        r = setting_program(host, "tool", NULL, &driver->tool, err);
    if (r < 0)
        return r;

    registry->set_resource(registry, "fpga");
    fpga_driver_guard(driver, registry);
    return 0;
}

void fpga_driver_done(struct fpga_driver *driver)
{
    roots_done(&driver->roots);
    free(driver->tool);
}

void fpga_driver_guard(const struct fpga_driver *driver, struct allot_registry *registry)
{
    auto_buffer struct buffer majors = {0};

    driver->list_majors(&driver->roots, &majors);
    VECTOR_FOREACH(const int, major, &majors)
        registry->guard(registry, 'c', (uint32_t)*major, 0, SYSFS_LAST_MINOR);
}

int fpga_tell_addresses(void *state, const struct allot_grant *grant, struct allot_runtime_spec *spec,
                        struct allot_error *err)
{
    auto_buffer struct buffer addresses = {0};

    for (size_t i = 0; i < grant->n_ids; i++) {
        const char *address = grant->attribute(grant, i, "pci");

        if (address)
            buffer_printf(&addresses, "%s%s", addresses.size ? "," : "", address);
    }
    /* With none, say nothing: the job may hold another plugin's cards. */
    if (addresses.size)
        spec->set_env(spec, "ALLOT_FPGA_ADDRESSES", addresses.data);
    return 0;
}
