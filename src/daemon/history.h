/*
 * Keeps the store's runs and totals. A job's start and end write nothing for them: ended jobs are added
 * later, a few hundred to a commit, and whoever reads adds those that are still to come. So each run is in
 * exactly one place: the totals, a job that they do not have yet, or an earlier run that awaits its job's
 * commit.
 */
#pragma once

#include "daemon/daemon.h"
#include "store/history.h"

/* After recovery, when it is known which jobs are live. */
int history_start(struct daemon *daemon, struct allot_error *err);
void history_done(struct daemon *daemon);

/* Call it before the job is made to wait again. `state` is how this run ended. */
void history_note_rerun(struct live_job *live, const char *state, uint64_t ended_usec);
/* A running job has gained `extra`, which it did not hold from its start. */
void history_note_growth(const struct live_job *live, const struct request *extra);
/* The plugin has just reported on its devices. */
void history_note_readings(struct daemon *daemon, const struct plugin *plugin);
/* The job is about to be forgotten. */
void history_note_finished(const struct live_job *live);

/* What must share a commit with the jobs; and that the commit succeeded. */
void history_write(struct daemon *daemon);
void history_on_saved(struct daemon *daemon);

/* These two make commits of their own, so nothing may be unsaved. The first takes a step if one is due. The
 * second takes one if any ended job is not in the totals, and returns 1 if some still are not. */
void history_work(struct daemon *daemon);
int history_catch_up(struct daemon *daemon, struct allot_error *err);

/* Adds what the store's runs and totals do not have yet; either may be NULL. Returns 1 if that is too much
 * to read at once, as after an upgrade, in which case there will be less after the next turn. */
int history_gather(struct daemon *daemon, struct buffer *runs, struct tally **tallies,
                   struct allot_error *err);
