/* Users and groups, from a name service that may hang. Each lookup has a deadline. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <stdint.h>

struct named_account {
    uint32_t id;
    uint32_t primary_group; /* of a user */
    char *name;
    struct buffer members; /* strings: of a group */
};

/* These give -ENOENT if there is none, and -ETIMEDOUT if the name service has not answered in ten seconds. */
int names_find(const char *name, bool is_group, struct named_account *ret_account, struct allot_error *err);
int names_find_id(uint32_t id, bool is_group, struct named_account *ret_account, struct allot_error *err);

/* For display, and so with little patience: the number stands in for a name that cannot be had. The caller's
 * to free. Returns false if it is worth asking again later. */
bool names_describe(uint32_t id, bool is_group, char **ret_text);

void named_account_done(struct named_account *account);

#define auto_account __attribute__((cleanup(named_account_done)))
