#include "config/accounts.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/names.h"
#include "base/trim.h"

int find_account(const char *name, bool is_group, uint32_t *ret_id, struct allot_error *err)
{
    auto_account struct named_account account = {};
    struct allot_error unused;

    int r = names_find(name, is_group, &account, err);
    if (r < 0 && r != -ENOENT)
        return r;

    uint64_t number = account.id;
    if (r == -ENOENT && (parse_count(name, &number, &unused) < 0 || number >= UINT32_MAX))
        return 0;
    *ret_id = (uint32_t)number;
    return 1;
}

int read_account(struct document *document, const yaml_node_t *node, const char *name, bool is_group,
                 uint32_t *ret_id)
{
    int r = find_account(name, is_group, ret_id, document->err);
    if (r < 0)
        document_blame(document, node);
    if (r != 0)
        return r;

    buffer_printf(document->notes, "%s:%zu: note: there is no %s '%s'%c", document->path, node_line(node),
                  is_group ? "group" : "user", name, '\0');
    return 0;
}

static int read_entry(struct document *document, const char *key, const yaml_node_t *key_node,
                      const yaml_node_t *node, void *userdata)
{
    struct acl *acl = userdata;
    const char *text;
    int r = document_text(document, node, "a user or group", &text);
    if (r < 0)
        return r;

    auto_free char *copy = must(strdup(text));
    for (char *rest = copy; rest && r >= 0;) {
        const char *name = trim(strsep(&rest, ","), " ");
        bool is_group = name[0] == '@';
        uint32_t id;

        if (strcmp(name, "*") == 0)
            acl->everyone = true;
        else if (*name && (r = read_account(document, node, name + is_group, is_group, &id)) > 0)
            buffer_append(is_group ? &acl->groups : &acl->users, &id, sizeof id);
    }
    return r < 0 ? r : 0;
}

int read_acl(struct document *document, const yaml_node_t *node, const char *what, struct acl *acl)
{
    acl->is_set = true;
    return document_visit_each(document, node, what, read_entry, acl);
}
