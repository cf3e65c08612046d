#include "variables.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "protocol/json.h"

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"

bool variables_is_name(const char *name, size_t length)
{
    return strspn(name, LETTERS) > 0 && strspn(name, LETTERS "0123456789") == length;
}

void variables_set_granted(const struct allot_grant *grant, struct allot_runtime_spec *spec)
{
    auto_json json_t *joined = must(json_object());
    const char *name;
    json_t *value;

    for (size_t i = 0; i < grant->n_ids; i++) {
        auto_json json_t *own = json_loads(grant->attribute(grant, i, VARIABLES_ATTRIBUTE) ?: "{}", 0, NULL);

        json_object_foreach(own, name, value) {
            const char *earlier = json_string_value(json_object_get(joined, name));

            json_object_set_new(
                joined, name,
                must(json_sprintf("%s%s%s", earlier ?: "", earlier ? "," : "", json_string_value(value))));
        }
    }
    json_object_foreach(joined, name, value)
        spec->set_env(spec, name, json_string_value(value));
}

void variables_set_all(const char *const *settings, struct allot_runtime_spec *spec)
{
    for (; settings && *settings; settings++) {
        auto_free char *name = must(strndup(*settings, strcspn(*settings, "=")));

        spec->set_env(spec, name, *settings + strlen(name) + 1);
    }
}
