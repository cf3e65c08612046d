/* allot.yaml */
#include "configs.h"
#include "fuzz.h"

static void read_config(const char *text, size_t size)
{
    auto_config struct config config;
    struct allot_error err;

    if (!succeeds(config_from_text(&config, text, size, &err), &err)) {
        assert(strstr(err.message, "allot.yaml"));
        return;
    }
    assert(config_has_same_devices(&config, &config));
    succeeds(config_check_resources(&config, &(struct buffer){}, &err), &err);
}

const struct parser parsers[] = {{'c', read_config}, {}};
