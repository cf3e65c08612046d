#include "model/resource.h"

#include "base/cleanup.h"
#include "base/trim.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static const struct {
    const char *alias;
    const char *name;
} aliases[] = {
    {"gpus", RESOURCE_GPU},          {"yarn.io/gpu", RESOURCE_GPU},  {"fpgas", RESOURCE_FPGA},
    {"yarn.io/fpga", RESOURCE_FPGA}, {"memory-mb", RESOURCE_MEMORY}, {"mem", RESOURCE_MEMORY},
    {"vcore", RESOURCE_VCORES},      {"cpu", RESOURCE_VCORES},       {"cpus", RESOURCE_VCORES},
};

/* YARN's rule: an optional dotted namespace and a slash, then a word that starts with a letter. */
static bool is_valid_name(const char *name)
{
    const char *slash = strchr(name, '/'), *word = slash ? slash + 1 : name;

    return isalnum((unsigned char)name[0]) && isalpha((unsigned char)word[0]) && !strchr(word, '/') &&
           !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._-/")];
}

int resource_canonical_name(const char *name, char ret_name[RESOURCE_NAME_MAX], struct allot_error *err)
{
    char lower[RESOURCE_NAME_MAX] = "";

    if (strlen(name) >= sizeof lower)
        return error_say(err, EINVAL, "a resource name may be up to %d bytes long", RESOURCE_NAME_MAX - 1);
    for (size_t i = 0; name[i]; i++)
        lower[i] = (char)tolower((unsigned char)name[i]);
    if (!is_valid_name(lower))
        return error_say(err, EINVAL, "'%s' is not a resource name such as gpu or acme.com/board", name);

    const char *canonical = lower;
    for (size_t i = 0; i < ELEMENTS(aliases); i++)
        if (strcmp(lower, aliases[i].alias) == 0)
            canonical = aliases[i].name;
    memcpy(ret_name, canonical, strlen(canonical) + 1);
    return 0;
}

int amounts_add(struct amounts *amounts, const char *name, uint64_t amount, struct allot_error *err)
{
    struct named_amount item = {.amount = amount};
    int r = resource_canonical_name(name, item.name, err);
    if (r < 0)
        return r;

    for (size_t i = 0; i < amounts->count; i++)
        if (strcmp(amounts->items[i].name, item.name) == 0)
            return error_say(err, EINVAL, "%s is given twice", item.name);
    if (amount > AMOUNT_MAX)
        return error_say(err, EINVAL, "the amount of %s is out of range", item.name);
    if (amounts->count == AMOUNTS_MAX)
        return error_say(err, EINVAL, "more than %d resources are named", AMOUNTS_MAX);
    amounts->items[amounts->count++] = item;
    return 0;
}

int parse_amount(const char *resource, const char *text, uint64_t *ret_amount, struct allot_error *err)
{
    bool is_plain = strcmp(resource, RESOURCE_GPU) == 0 || strcmp(resource, RESOURCE_FPGA) == 0 ||
                    strcmp(resource, RESOURCE_VCORES) == 0;
    number_parser *parse = strcmp(resource, RESOURCE_MEMORY) == 0 ? parse_memory
                           : is_plain                             ? parse_count
                                                                  : parse_count_with_unit;

    int r = parse(text, ret_amount, err);
    return r < 0 ? error_wrap(err, r, "%s", resource) : 0;
}

int amounts_add_text(struct amounts *amounts, const char *name, const char *amount, struct allot_error *err)
{
    char canonical[RESOURCE_NAME_MAX];
    uint64_t value = 0;

    int r = resource_canonical_name(name, canonical, err);
    if (r == 0)
        r = parse_amount(canonical, amount, &value, err);
    return r < 0 ? r : amounts_add(amounts, canonical, value, err);
}

int resource_list_visit(const char *list, resource_visitor *visit, void *userdata, struct allot_error *err)
{
    static const char padding[] = " \t\r\n[]<>";
    auto_free char *copy = strdup(list);
    if (!copy)
        return error_set(err, ENOMEM, "cannot read the resources");

    for (char *rest = copy; rest;) {
        char *amount = trim(strsep(&rest, ",;"), padding);
        if (!*amount)
            continue;

        char *name = trim(strsep(&amount, "=:"), padding);
        if (!amount)
            return error_say(err, EINVAL, "'%s' is not NAME=AMOUNT, as in gpu=1 or memory=8Gi", name);
        int r = visit(name, trim(amount, padding), userdata, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int add_listed(const char *name, const char *amount, void *amounts, struct allot_error *err)
{
    return amounts_add_text(amounts, name, amount, err);
}

int amounts_parse(struct amounts *amounts, const char *list, struct allot_error *err)
{
    return resource_list_visit(list, add_listed, amounts, err);
}

struct short_text format_amount(const char *name, uint64_t amount)
{
    struct short_text result;

    if (strcmp(name, RESOURCE_MEMORY) == 0)
        return format_memory(amount);
    snprintf(result.text, sizeof result.text, "%" PRIu64, amount);
    return result;
}
