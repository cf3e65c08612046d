/*
 * The kernel's device filter for one cgroup. It denies the managed devices that a job was not granted and
 * allows all else. It is attached without a link, so it lasts as long as the cgroup, whatever becomes of the
 * daemon.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "model/machine.h"

struct cached_filter;

/* Loading a program costs as much as all the rest of a job's cgroup, and the same few recur. Zeroed
 * is empty. */
struct filter_cache {
    struct cached_filter *filters;
};

/* Both lists are of struct node_range. */
struct filter_rules {
    struct buffer managed;
    struct buffer granted;
};

void filter_rules_done(struct filter_rules *rules);
void filter_cache_clear(struct filter_cache *cache);

/* With `replace`, takes the place of allot's earlier filter in one step. Other programs' filters are left
 * alone. */
int filter_attach(struct filter_cache *cache, int cgroup_fd, const struct filter_rules *rules, bool replace,
                  struct allot_error *err);

/* Whether a job's filter, of any instance, binds the cgroup; or that cannot be told. */
bool filter_confines_a_job(int cgroup_fd);
/* Attaches to `to_fd` every filter that binds `from_fd` and is not allot's. */
int filter_copy_others(int from_fd, int to_fd, struct allot_error *err);

/* Numbers that one user may open. */
struct filter_loan {
    uint32_t uid;
    struct node_range nodes;
};

/* One filter serves everyone's logins, so it asks who is calling. */
struct login_rules {
    struct buffer managed; /* of struct node_range */
    struct buffer users;   /* of uint32_t: real uids that are denied nothing */
    struct buffer groups;  /* likewise, real gids. The kernel does not show a filter the other groups. */
    struct buffer loans;   /* of struct filter_loan */
};

/* Takes the place of the program of that name (up to 15 letters, digits or '_') in one step. `attached`
 * remembers the last one, so that a call that would change nothing only checks that it is still there. */
int filter_attach_for_logins(int cgroup_fd, const char *name, const struct login_rules *rules,
                             struct buffer *attached, struct allot_error *err);
bool filter_is_attached(int cgroup_fd, const char *name);
/* One that is not there counts as removed. */
int filter_detach(int cgroup_fd, const char *name, struct allot_error *err);
