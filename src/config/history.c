#include "config/history.h"

#include "base/clock.h"
#include "config/document.h"

static int parse_keep(const char *text, uint64_t *ret_usec, struct allot_error *err)
{
    double bare_number;

    if (strcasecmp(text, "forever") == 0) {
        *ret_usec = USEC_NEVER;
        return 0;
    }
    /* Elsewhere that is seconds, but here a 90 that was meant as days would remove everything. */
    if (parse_decimal(text, &bare_number))
        return error_say(err, EINVAL, "'%s' needs a unit, as in 90d; or say forever", text);

    int r = parse_duration(text, ret_usec, err);
    if (r == 0 && *ret_usec < USEC_PER_SEC)
        return error_say(err, EINVAL, "'%s' is less than the limit of 1s; to remove nothing, say forever",
                         text);
    return r;
}

static int read_setting(struct document *document, const char *key, const yaml_node_t *key_node,
                        const yaml_node_t *value, void *userdata)
{
    if (strcmp(key, "keep") != 0)
        return document_reject(document, key_node, "unknown key '%s'; expected keep", key);
    return document_number(document, value, key, parse_keep, userdata);
}

int read_history(struct document *document, const yaml_node_t *node, uint64_t *keep_usec)
{
    return document_visit_mapping(document, node, "history", read_setting, keep_usec);
}
