#include "configs.h"

#include "fuzz.h"

int config_from_text(struct config *config, const char *text, size_t size, struct allot_error *err)
{
    static bool has_plugins;
    auto_free char *path = scratch_file("allot.yaml", text, size);

    if (!has_plugins) {
        scratch_write("nvidia.so", "");
        scratch_write("script.so", "");
        scratch_write("static.so", "");
        has_plugins = true;
    }
    return config_load(config, path, scratch_folder(), err);
}
