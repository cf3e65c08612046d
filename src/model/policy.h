/* The queues as the config describes them, before any machine gives their shares a size. */
#pragma once

#include "base/buffer.h"
#include "model/resource.h"

#include <sys/types.h>

#define NO_LIMIT UINT64_MAX
#define ROOT_QUEUE "root"

/* Percentages and weights are kept in these units, so that all arithmetic on them is exact. */
#define SHARE_SCALE UINT64_C(1000000)
#define WHOLE_PERCENT (100 * SHARE_SCALE)

/* Percentages written to a few places, such as three of 33.33, are meant to make a whole. */
#define PERCENT_TOLERANCE (SHARE_SCALE / 20)

enum share_kind {
    SHARE_UNSET,
    SHARE_ABSOLUTE,
    SHARE_PERCENT,
    SHARE_WEIGHT
};

struct share {
    enum share_kind kind;
    uint64_t value;
};

struct named_share {
    char name[RESOURCE_NAME_MAX];
    struct share share;
    size_t line;
};

struct shares {
    size_t line;         /* 0 if the config does not set them */
    struct share every;  /* for all resources alike */
    struct buffer named; /* of struct named_share */
};

struct acl {
    bool is_set;
    bool everyone;
    struct buffer users;  /* of uint32_t */
    struct buffer groups; /* of uint32_t */
};

struct identity {
    uid_t uid;
    gid_t gid;
    struct buffer groups; /* of gid_t */
    bool is_admin;
};

/* A user's recent use of a fair queue: a moving average of their dominant share of the machine. */
struct usage {
    double recent;
    uint64_t as_of_usec;
};

enum queue_order {
    ORDER_FIFO,
    ORDER_PRIORITY,
    ORDER_FAIR
};

/* The plain settings that a child starts with from its parent. */
struct queue_rules {
    enum queue_order order;
    bool stopped;
    uint64_t half_life_usec;
    uint64_t book_ahead_usec;   /* 0: no bookings */
    uint64_t reorder_usec;      /* how long later jobs may keep passing one, to avoid programming a card */
    uint64_t default_time_usec; /* 0: none, as for the next */
    uint64_t max_time_usec;
    uint64_t user_max_running;
    uint64_t user_max_waiting;
};

struct queue_spec {
    char *path;       /* "root.speech.dev" */
    const char *name; /* the last part of it */
    struct queue_spec *parent;
    bool has_children;
    size_t line;
    size_t position; /* among all the queues */

    struct shares capacity, maximum, user_limit;
    uint64_t max_running, max_waiting;
    struct queue_rules rules;
    struct acl submit, admins, program;
};

enum matcher_kind {
    MATCH_EVERYONE,
    MATCH_USER,
    MATCH_GROUP,
    MATCH_PRIMARY_GROUP,
    MATCH_SECONDARY_GROUP
};

struct matcher {
    enum matcher_kind kind;
    uint32_t id;
};

/* A rule with a placeholder becomes one of these for each queue that it could stand for. */
struct mapping {
    struct matcher who;
    struct matcher placeholder;
    const struct queue_spec *queue;
    bool overrides;
};

struct policy {
    struct buffer queues;   /* of struct queue_spec *: the root, then each queue before its children */
    struct buffer mappings; /* of struct mapping */
    bool preempts;
    uint64_t grace_usec;
};

#define POLICY_FOREACH_QUEUE(spec, policy) VECTOR_FOREACH(struct queue_spec *const, spec, &(policy)->queues)

/* With no parent, the root, which is guaranteed everything. */
struct queue_spec *queue_spec_new(struct queue_spec *parent, const char *name);
void queue_spec_free(struct queue_spec *spec);
/* As jobs record it and people write it: the path without "root.". */
const char *queue_spec_label(const struct queue_spec *spec);

struct queue_spec *policy_add_queue(struct policy *policy, struct queue_spec *parent, const char *name);
/* Lowers the limit on each user's running jobs, wherever it is higher. */
void policy_cap_user_jobs(struct policy *policy, uint64_t most);
void policy_done(struct policy *policy);
/* A queue that takes jobs, by its path or a unique last part, in any case. */
int policy_find_leaf(const struct policy *policy, const char *name, const struct queue_spec **ret_spec,
                     struct allot_error *err);

struct share shares_of(const struct shares *shares, const char *resource);
/* Whether the queue's guarantee says anything of the resource, be it zero. */
bool queue_spec_guarantees(const struct queue_spec *spec, const char *resource);

bool acl_allows(const struct acl *acl, const struct identity *identity);
bool matcher_matches(struct matcher matcher, const struct identity *identity);
void acl_done(struct acl *acl);

const char *queue_order_name(enum queue_order order);
