#include "config/accounts.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/trim.h"

#include <grp.h>
#include <pwd.h>

bool find_account(const char *name, bool is_group, uint32_t *ret_id)
{
    const struct group *group = is_group ? getgrnam(name) : NULL;
    const struct passwd *user = is_group ? NULL : getpwnam(name);
    uint64_t number = group ? group->gr_gid : user ? user->pw_uid : 0;
    struct allot_error unused;

    if (!group && !user && (parse_count(name, &number, &unused) < 0 || number >= UINT32_MAX))
        return false;
    *ret_id = (uint32_t)number;
    return true;
}

bool read_account(struct document *document, const yaml_node_t *node, const char *name, bool is_group,
                  uint32_t *ret_id)
{
    if (find_account(name, is_group, ret_id))
        return true;
    buffer_printf(document->notes, "%s:%zu: note: there is no %s '%s'%c", document->path, node_line(node),
                  is_group ? "group" : "user", name, '\0');
    return false;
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
    for (char *rest = copy; rest;) {
        const char *name = trim(strsep(&rest, ","), " ");
        bool is_group = name[0] == '@';
        uint32_t id;

        if (strcmp(name, "*") == 0)
            acl->everyone = true;
        else if (*name && read_account(document, node, name + is_group, is_group, &id))
            buffer_append(is_group ? &acl->groups : &acl->users, &id, sizeof id);
    }
    return 0;
}

int read_acl(struct document *document, const yaml_node_t *node, const char *what, struct acl *acl)
{
    acl->is_set = true;
    return document_visit_each(document, node, what, read_entry, acl);
}
