#include "names.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "bitstreams.h"
#include "model/resource.h"

#include <ctype.h>

#define OWN_DOMAIN "allot.io/"
#define LOWER_CASE_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define DOMAIN_MAX_BYTES 244
#define WORD_MAX_BYTES 63

static bool is_part(const char *text, size_t length, size_t max_length, const char *letters)
{
    return length > 0 && length <= max_length && strspn(text, letters) == length &&
           isalnum((unsigned char)text[0]) && isalnum((unsigned char)text[length - 1]);
}

int names_check(const char *name, struct allot_error *err)
{
    const char *slash = strchr(name, '/');

    if (!slash || !is_part(name, (size_t)(slash - name), DOMAIN_MAX_BYTES, LOWER_CASE_AND_DIGITS ".-") ||
        !is_part(slash + 1, strlen(slash + 1), WORD_MAX_BYTES,
                 LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ._-"))
        return error_say(err, EINVAL,
                         "'%.300s' is not a domain, a slash and up to %d letters, digits, '.', '_' and '-', "
                         "as in nvidia.com/gpu",
                         name, WORD_MAX_BYTES);
    if (strstr(name, "kubernetes.io/"))
        return error_say(err, EINVAL, "'%s' is in Kubernetes's own domain", name);
    return 0;
}

int names_assign(struct node *node, const char *assignment, struct allot_error *err)
{
    const char *name = strchr(assignment, '=');
    if (!name)
        return error_say(err, EINVAL, "'%s' is not RESOURCE=NAME, as in gpu=nvidia.com/gpu", assignment);

    auto_free char *written = must(strndup(assignment, (size_t)(name++ - assignment)));
    char resource[RESOURCE_NAME_MAX];
    int r = resource_canonical_name(written, resource, err);
    if (r == 0)
        r = names_check(name, err);
    if (r < 0)
        return r;
    if (is_bitstream_resource(name))
        return error_say(err, EINVAL, BITSTREAM_DOMAIN " is kept for bitstreams");
    PAIRS_FOREACH(other_resource, other_name, &node->names)
        if (strcmp(other_resource, resource) == 0 || strcmp(other_name, name) == 0)
            return error_say(err, EINVAL, "%s is already named %s", other_resource, other_name);

    strings_add(&node->names, resource);
    strings_add(&node->names, name);
    return 0;
}

char *names_of(const struct node *node, const char *resource)
{
    const char *name = pairs_find(&node->names, resource) ?: resource;

    return must_format("%s%s", strchr(name, '/') ? "" : OWN_DOMAIN, name);
}
