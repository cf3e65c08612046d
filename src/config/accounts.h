/* Users and groups by name. They are looked up as the config is read, because the daemon must never wait on a
 * name service. One that is unknown matches nobody: a deleted account should not stop the daemon. */
#pragma once

#include "config/document.h"
#include "model/policy.h"

/* By name or number. Returns 1 if it exists and 0 if not. A name service that hangs is an error, since to
 * take its silence for "unknown" would change who may do what. */
int find_account(const char *name, bool is_group, uint32_t *ret_id, struct allot_error *err);
/* The same, noting a name that is unknown. */
int read_account(struct document *document, const yaml_node_t *node, const char *name, bool is_group,
                 uint32_t *ret_id);

/* Users, "@groups" and "*". */
int read_acl(struct document *document, const yaml_node_t *node, const char *what, struct acl *acl);
