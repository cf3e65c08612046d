#include "config/shares.h"

#include "base/trim.h"
#include "model/machine.h"

#include <ctype.h>
#include <stdio.h>

#define SHARE_MAX 10000

/* With no resource, only a share of them all will do. */
static int parse_share(const char *resource, const char *text, struct share *ret_share,
                       struct allot_error *err)
{
    char copy[64];
    snprintf(copy, sizeof copy, "%s", text);
    char *number = trim(copy, " "), *last = number + strlen(number) - (*number != '\0');
    enum share_kind kind = *last == '%'                           ? SHARE_PERCENT
                           : tolower((unsigned char)*last) == 'w' ? SHARE_WEIGHT
                                                                  : SHARE_ABSOLUTE;
    double value;

    *ret_share = (struct share){kind};
    if (kind == SHARE_ABSOLUTE && resource)
        return parse_amount(resource, text, &ret_share->value, err);
    if (kind == SHARE_ABSOLUTE)
        return strcmp(number, "0") == 0 ? 0
                                        : error_say(err, EINVAL,
                                                    "'%s' does not say of what; write a share as in 50%% or "
                                                    "2w, or amounts as in {gpu: 4}",
                                                    text);

    *last = '\0';
    if (strlen(text) >= sizeof copy || !parse_decimal(number, &value) || value > SHARE_MAX)
        return error_say(err, EINVAL, "'%s' is not a percentage or weight from 0 to %d", text, SHARE_MAX);
    ret_share->value =
        (uint64_t)(value * (double)SHARE_SCALE + 0.5); // NOLINT(bugprone-incorrect-roundings): not negative
    return 0;
}

static int add_share(const char *name, const char *amount, void *userdata, struct allot_error *err)
{
    struct shares *shares = userdata;
    struct named_share item = {.line = shares->line};

    int r = resource_canonical_name(name, item.name, err);
    if (r == 0 && shares_of(shares, item.name).kind != SHARE_UNSET)
        r = error_say(err, EINVAL, "%s is given twice", item.name);
    if (r == 0 && shares->named.size == RESOURCES_MAX * sizeof item)
        r = error_say(err, EINVAL, "more than %d resources are named", RESOURCES_MAX);
    if (r == 0)
        r = parse_share(item.name, amount, &item.share, err);
    if (r == 0)
        buffer_append(&shares->named, &item, sizeof item);
    return r;
}

/* Unquoted, YARN's square brackets make a YAML list of NAME=AMOUNT. */
static int read_item(struct document *document, const char *key, const yaml_node_t *key_node,
                     const yaml_node_t *node, void *userdata)
{
    const char *text;
    int r = document_text(document, node, key ?: "an amount", &text);
    if (r < 0)
        return r;

    ((struct shares *)userdata)->line = node_line(node);
    r = key ? add_share(key, text, userdata, document->err)
            : resource_list_visit(text, add_share, userdata, document->err);
    return r < 0 ? document_blame(document, node) : 0;
}

int read_shares(struct document *document, const yaml_node_t *node, const char *what, struct shares *shares)
{
    const char *text;

    shares->line = node_line(node);
    if (node->type == YAML_MAPPING_NODE)
        return document_visit_mapping(document, node, what, read_item, shares);
    if (node->type == YAML_SEQUENCE_NODE)
        return document_visit_list(document, node, what, read_item, shares);

    int r = document_text(document, node, what, &text);
    if (r < 0)
        return r;
    if (strchr(text, '='))
        return read_item(document, NULL, NULL, node, shares);
    return parse_share(NULL, text, &shares->every, document->err) < 0 ? document_blame(document, node) : 0;
}
