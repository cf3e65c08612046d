/* What each user costs the daemon, so that nobody can use up its descriptors, memory, time or disk. */
#pragma once

#include "daemon/daemon.h"

#include <pthread.h>

struct user_load {
    uid_t uid;
    size_t connections;
    size_t call_bytes;
    size_t job_units; /* of their unfinished jobs */

    double stored_bytes; /* added to the store lately, as of: */
    uint64_t stored_as_of_usec;

    uint64_t rested_usec;    /* when they will have left the daemon alone for as long as they have used it */
    struct connection *line; /* those of theirs that wait to be served, oldest first */
    struct user_load *prev_busy, *next_busy;

    bool has_closer;
    pthread_t closer;

    UT_hash_handle hh;
};

/* It lasts until loads_done, or a user could shed their past by reconnecting. */
struct user_load *loads_of(struct server *server, uid_t uid);
void loads_done(struct server *server);

/* A user who takes more than half of the daemon's time is served from a line, between turns. */
bool loads_must_wait(const struct user_load *load);
void loads_charge_time(struct user_load *load, uint64_t began_usec);
void loads_join_line(struct connection *connection);
void loads_leave_line(struct connection *connection);
/* Of the users who have a line, the one who has had least; or NULL. */
struct user_load *loads_next_in_line(const struct server *server);

/* Refuses a job whose owner has too many already. */
int loads_admit_job(struct server *server, const struct job *job, struct allot_error *err);
void loads_add_job(struct live_job *live);
void loads_remove_job(struct live_job *live);

/* Closes a file that the user has passed, in a thread, since nothing can interrupt a file system of their own
 * that does not answer. Until that is over, no other descriptor may be taken from them. */
void loads_close_file(struct user_load *load, int fd);
bool loads_is_closing_file(struct user_load *load);
