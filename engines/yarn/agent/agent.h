/*
 * The root process that serves one call of a NodeManager's. It believes only its charter, which is allotd's.
 * As root it resolves no path that the call names: it opens each with the rights of the NodeManager or of the
 * container's user. Its real uid stays 0 meanwhile, so neither of them can signal or trace it.
 */
#pragma once

#include "common/call.h"
#include "common/daemon.h"

#include <sys/types.h>

#define CHANNEL_FD 3
#define CHARTER_FD 4

struct account {
    uid_t uid;
    gid_t gid;
    struct buffer groups; /* of gid_t */
};

struct agent {
    json_t *charter;
    char *socket_path;
    struct buffer local_dirs, log_dirs; /* strings, from allotd's config */
    struct account manager;

    struct stream channel;
    json_t *order;
    struct buffer cfg;
    struct call call;
    struct account user; /* the one to run as */

    struct buffer output;
    struct allot_error *err;
};

/* accounts.c */
void account_read_manager(struct agent *agent);
/* Finds the user to run as, if it may run containers. */
int account_find_user(struct agent *agent);
/* Sets the effective ids; to root's with NULL. It ends the process if it cannot. */
void act_as(const struct account *account);
/* Takes on the NodeManager's limits and niceness, for a job to inherit. */
void account_take_limits(const struct agent *agent);
/* And gives up for a job the privileges that the NodeManager gave up. Returns a bare errno. */
int account_take_restrictions(const struct agent *agent);

/* files.c */
int files_delete(struct agent *agent);
int files_list(struct agent *agent);

/* run.c */
int run_localizer(struct agent *agent);
/* The call must have passed workspace_check. */
int run_container(struct agent *agent);
