/* The plugin under test, in the daemon's own host. It has one process at a time, and calls wait for their
 * answers. */
#pragma once

#include "plugin-check/verdict.h"
#include "plugins/plugin.h"

struct subject {
    struct plugin plugin;  /* only its setup and entry: nothing probes it */
    struct worker *worker; /* NULL while it has no process */
    json_t *registration;  /* the reply to the first `open` */

    /* Of the latest call. */
    json_t *reply; /* NULL if its process was lost */
    char *problem; /* NULL if it succeeded */
    bool is_answered;

    struct verdict deadlines, crashes;
    uint64_t slowest_usec;
    const char *slowest_call;
    bool has_straggler; /* a process that would not end */
};

void subject_init(struct subject *subject, const struct plugin_setup *setup);
void subject_done(struct subject *subject);

/* These return whether the call succeeded. The first ends any process, and opens the plugin in a new one. */
bool subject_open(struct subject *subject);
/* Takes `request`. */
bool subject_call(struct subject *subject, const char *name, json_t *request);
bool subject_discover(struct subject *subject);

/* Holds the latest call's failure against a check. `when` may be NULL. */
void subject_blame(const struct subject *subject, struct verdict *verdict, const char *when);

/* What `open` said that it has or does: "choose", "apart" and so on. */
bool subject_has(const struct subject *subject, const char *feature);

/* Ends its process, and gives the verdicts that span every call. */
void subject_conclude(struct subject *subject);
