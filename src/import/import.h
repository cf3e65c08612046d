/* What the steps of an import share. yarn.c runs them. */
#pragma once

#include "import/output.h"
#include "import/settings.h"
#include "model/resource.h"

/* How far from 100 the percentages of siblings may sum. */
#define YARN_PERCENT_TOLERANCE 0.05

/* The resources that allot always knows come first in an import's table. */
enum {
    YARN_MEMORY,
    YARN_VCORES,
    YARN_GPU,
    YARN_FPGA,
    YARN_FIRST_CUSTOM,
};

struct yarn_resource {
    char name[RESOURCE_NAME_MAX]; /* allot's */
    double unit;                  /* what an amount of 1 stands for, such as 2^20 for memory */
    bool is_declared;             /* YARN knows it too */
    const struct property *first_mention;
    const struct property *amount_source;
    uint64_t amount;
};

enum yarn_share_kind {
    YARN_UNSET,
    YARN_ABSOLUTE,
    YARN_PERCENT,
    YARN_WEIGHT,
};

struct yarn_share {
    enum yarn_share_kind kind;
    double value;
};

struct yarn_capacity {
    const struct property *source;
    /* What YARN's legacy mode takes the whole value for. A vector with a percentage in it is unset. */
    enum yarn_share_kind mode;
    bool is_vector;
    bool is_spelled_out;                   /* written per resource although it came as one share */
    struct yarn_share shares[AMOUNTS_MAX]; /* by resource */
};

struct yarn_queue {
    char *yarn_path; /* as in the keys */
    char *path;      /* differs if allot does not allow a name */
    const struct property *children_source;
    struct yarn_queue *parent, *first_child, *next_sibling;
    bool creates_children;
    struct yarn_capacity capacity, maximum;
    int node; /* in the output; 0 for the root, which allot's config does not describe */
    UT_hash_handle hh;
};

struct import {
    struct settings *settings;
    struct output *output;
    struct yarn_resource resources[AMOUNTS_MAX];
    size_t n_resources;
    bool has_resource_types;
    bool is_legacy;
    struct yarn_queue *root; /* also the table of all, by YARN's path, with parents before their children */
};

#define YARN_QUEUES_FOREACH(queue, import)                                                                   \
    for (struct yarn_queue *queue = (import)->root; queue; queue = queue->hh.next)
#define YARN_CHILDREN_FOREACH(child, queue)                                                                  \
    for (struct yarn_queue *child = (queue)->first_child; child; child = child->next_sibling)

static inline const struct property *queue_setting(struct import *import, const struct yarn_queue *queue,
                                                   const char *key)
{
    return settings_take(import->settings, SCHEDULER_PREFIX "%s.%s", queue->yarn_path, key);
}

static inline const char *last_part(const char *path)
{
    const char *dot = strrchr(path, '.');

    return dot ? dot + 1 : path;
}

/* Parents that YARN fills on demand have no children here, and take jobs themselves. */
static inline bool is_yarn_leaf(const struct yarn_queue *queue)
{
    return !queue->first_child && !queue->creates_children;
}

/* resources.c */
int import_read_resources(struct import *import);
/* The resource's index, or -1 after a note on why it is left out. */
int import_find_resource(struct import *import, const struct property *source, const char *name);
/* A number with one of YARN's units, as a whole amount of the resource. */
bool import_convert_amount(struct import *import, int resource, double number, const char *unit,
                           double *ret_amount);
void import_write_resources(struct import *import);

/* tree.c */
int import_read_tree(struct import *import);
struct yarn_queue *import_find_queue(const struct import *import, const char *yarn_path);
void import_free_tree(struct import *import);

/* capacity.c, validate.c and fit.c */
int import_read_capacities(struct import *import);
int import_validate_capacities(struct import *import);
void import_fit_capacities(struct import *import);
void import_write_capacity(struct import *import, int node, const char *key,
                           const struct yarn_capacity *capacity);

/* limits.c, access.c and mappings.c read and write in one step. */
int import_limits(struct import *import);
void import_access(struct import *import);
int import_mappings(struct import *import);

/* leftovers.c */
void import_note_leftovers(struct import *import);
