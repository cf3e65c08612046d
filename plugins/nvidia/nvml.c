#include "nvml.h"

#include "base/error.h"

#include <dlfcn.h>
#include <string.h>

#define LIBRARY_NAME "libnvidia-ml.so.1"

static void *require(void *library, const char *symbol, const char **missing)
{
    void *function = dlsym(library, symbol);
    if (!function)
        *missing = symbol;
    return function;
}

static int bind_functions(struct nvml *nvml, struct allot_error *err)
{
    void *library = nvml->library;
    const char *missing = NULL;

#define BIND_REQUIRED(member, symbol, ...) nvml->member = require(library, #symbol, &missing);
#define BIND_OPTIONAL(member, symbol, ...) nvml->member = dlsym(library, #symbol);
    nvml->error_string = require(library, "nvmlErrorString", &missing);
    NVML_REQUIRED_CALLS(BIND_REQUIRED)
    NVML_OPTIONAL_CALLS(BIND_OPTIONAL)
    if (missing)
        return error_say(err, ENOSYS, LIBRARY_NAME " lacks %s; install a newer NVIDIA driver", missing);
    return 0;
}

static int start(const struct nvml *nvml, struct allot_error *err)
{
    nvml_status status = nvml->init();

    switch (status) {
    case NVML_OK:
        return 0;
    case NVML_DRIVER_NOT_LOADED:
        return error_say(err, ENODEV, "the NVIDIA driver is not loaded");
    case NVML_NO_GPU_FOUND:
        return error_say(err, ENODEV, "the NVIDIA driver found no GPU");
    case NVML_VERSION_MISMATCH:
        return error_say(err, EPROTO,
                         "the loaded NVIDIA driver and " LIBRARY_NAME
                         " are different versions; reload the driver or reboot");
    default:
        return error_say(err, EIO, "cannot start NVML: %s (error %u)", nvml->error_string(status), status);
    }
}

static int explain_load_failure(struct allot_error *err)
{
    /* dlopen gives only text. It opens with the bare name when the search found nothing, and with a full
     * path or a dependency's name when what it found is damaged. */
    const char *why = dlerror();

    if (strncmp(why, LIBRARY_NAME ":", strlen(LIBRARY_NAME ":")) == 0)
        return error_say(err, ENODEV, "no NVIDIA driver is installed (%s)", why);
    return error_say(err, ELIBBAD, "cannot load NVML: %s", why);
}

int nvml_attach(struct nvml *nvml, struct allot_error *err)
{
    if (nvml->library)
        return 0;

    struct nvml loaded = {.library = dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_LOCAL)};
    if (!loaded.library)
        return explain_load_failure(err);

    int r = bind_functions(&loaded, err);
    if (r == 0)
        r = start(&loaded, err);
    if (r < 0) {
        /* The next try must see whichever library is installed by then. */
        dlclose(loaded.library);
        return r;
    }

    *nvml = loaded;
    return 0;
}

nvml_status nvml_read_field(const struct nvml *nvml, struct nvml_device *device, unsigned id,
                            unsigned *ret_value)
{
    struct nvml_field field = {.id = id};

    nvml_status status = NVML_TRY(nvml->get_fields, device, 1, &field) ?: field.status;
    if (status == NVML_OK)
        *ret_value = field.value;
    return status;
}
