/*
 * The kernel's device filter for one cgroup. It denies the managed devices that a job was not granted and
 * allows all else. It is attached without a link, so it lasts as long as the cgroup, whatever becomes of the
 * daemon.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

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
