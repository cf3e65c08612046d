#include "nvml.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#define LIBRARY_NAME "libnvidia-ml.so.1"

static void *require(void *library, const char *symbol, const char **missing)
{
    void *function = dlsym(library, symbol);
    if (!function)
        *missing = symbol;
    return function;
}

static int bind_functions(struct nvml *nvml, const struct allot_host *host, struct allot_error *err)
{
    void *library = nvml->library;
    const char *missing = NULL;

    nvml->init = require(library, "nvmlInit_v2", &missing);
    nvml->shutdown = require(library, "nvmlShutdown", &missing);
    nvml->error_string = require(library, "nvmlErrorString", &missing);
    nvml->get_count = require(library, "nvmlDeviceGetCount_v2", &missing);
    nvml->get_handle = require(library, "nvmlDeviceGetHandleByIndex_v2", &missing);
    nvml->get_uuid = require(library, "nvmlDeviceGetUUID", &missing);
    nvml->get_name = require(library, "nvmlDeviceGetName", &missing);
    nvml->get_minor = require(library, "nvmlDeviceGetMinorNumber", &missing);
    nvml->get_pci = require(library, "nvmlDeviceGetPciInfo_v3", &missing);
    nvml->get_memory = require(library, "nvmlDeviceGetMemoryInfo", &missing);
    nvml->get_mig_mode = dlsym(library, "nvmlDeviceGetMigMode");
    if (missing)
        return host->fail(err, ENOSYS, LIBRARY_NAME " lacks %s; install a newer NVIDIA driver", missing);
    return 0;
}

static int start(const struct nvml *nvml, const struct allot_host *host, struct allot_error *err)
{
    int status = nvml->init();

    switch (status) {
    case NVML_OK:
        return 0;
    case NVML_DRIVER_NOT_LOADED:
        return host->fail(err, ENODEV, "the NVIDIA driver is not loaded");
    case NVML_NO_GPU_FOUND:
        return host->fail(err, ENODEV, "the NVIDIA driver found no GPU");
    case NVML_VERSION_MISMATCH:
        return host->fail(err, EPROTO,
                          "the loaded NVIDIA driver and " LIBRARY_NAME
                          " are different versions; reload the driver or reboot");
    default:
        return host->fail(err, EIO, "cannot start NVML: %s (error %d)", nvml->error_string(status), status);
    }
}

static int explain_load_failure(const struct allot_host *host, struct allot_error *err)
{
    /* dlopen gives only text. It opens with the bare name when the search found nothing, and with a full
     * path or a dependency's name when what it found is damaged. */
    const char *why = dlerror();

    if (strncmp(why, LIBRARY_NAME ":", strlen(LIBRARY_NAME ":")) == 0)
        return host->fail(err, ENODEV, "no NVIDIA driver is installed (%s)", why);
    return host->fail(err, ELIBBAD, "cannot load NVML: %s", why);
}

int nvml_attach(struct nvml *nvml, const struct allot_host *host, struct allot_error *err)
{
    if (nvml->library)
        return 0;

    struct nvml loaded = {.library = dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_LOCAL)};
    if (!loaded.library)
        return explain_load_failure(host, err);

    int r = bind_functions(&loaded, host, err);
    if (r == 0)
        r = start(&loaded, host, err);
    if (r < 0) {
        /* The next try must see whichever library is installed by then. */
        dlclose(loaded.library);
        return r;
    }

    *nvml = loaded;
    return 0;
}

void nvml_detach(struct nvml *nvml)
{
    if (!nvml->library)
        return;
    nvml->shutdown();
    dlclose(nvml->library);
    *nvml = (struct nvml){0};
}
