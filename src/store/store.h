/* The SQLite file that holds every job and device. The first write opens a transaction, and nothing is on
 * disk until store_commit returns. */
#pragma once

#include "model/job.h"
#include "model/policy.h"

#define STORE_FILE "allot.db"

struct store;

/* Makes a new store only where there never was one. One that is damaged, or has lost commits, is an error and
 * is left untouched. */
int store_open(const char *directory, struct store **ret_store, struct allot_error *err);
void store_close(struct store *store);

/* On failure nothing since the last commit is kept. Any failed write since then makes it fail, so writes need
 * no checks of their own. */
int store_commit(struct store *store, struct allot_error *err);

/* Sets room aside on the disk, if it has plenty, for the store to grow into; and how much of that is left. */
void store_keep_reserve(struct store *store);
uint64_t store_reserve_bytes(struct store *store);

/* Facts about the instance. The result is NULL if unset, and is the caller's to free. */
char *store_setting(struct store *store, const char *key);
void store_set_setting(struct store *store, const char *key, const char *value);

/* Devices come back with unknown health and no holder. */
int store_load_devices(struct store *store, struct machine *machine, struct allot_error *err);
void store_save_devices(struct store *store, const struct machine *machine);
/* A drain outlasts the device's absence. */
void store_load_drain(struct store *store, struct device *device);

typedef void usage_visitor(const char *queue, uid_t uid, struct usage usage, void *userdata);
void store_visit_usage(struct store *store, usage_visitor *visit, void *userdata);
void store_save_usage(struct store *store, const char *queue, uid_t uid, struct usage usage);

/* `active` marks the jobs that a restart must take up: all but those that have ended and given everything
 * back. */
void store_insert_job(struct store *store, const struct machine *machine, const struct job *job,
                      const struct job_command *command, bool active);
void store_update_job(struct store *store, const struct machine *machine, const struct job *job, bool active);
void store_mark_retried(struct store *store, uint64_t id, uint64_t new_id);

enum job_selection {
    SELECT_ALL,
    SELECT_ACTIVE,
    SELECT_UNSUCCESSFUL, /* what `uid` submitted, tasks aside, that ended in any state but done */
    SELECT_TASKS,
    SELECT_NEWEST_FIRST,
};

struct job_query {
    enum job_selection selection;
    uint64_t after_id;
    uint64_t last_id; /* 0: no bound */
    uid_t uid;
    uint64_t array_id;
};

/* The visitor may take what it likes from `job`. `argv` is borrowed. It returns 0 to go on, a positive number
 * to stop, or an error. Resources that the machine has never heard of are added to it, with none to give. */
typedef int job_visitor(struct job *job, const struct buffer *argv, void *userdata, struct allot_error *err);
int store_visit_jobs(struct store *store, struct machine *machine, struct job_query query, job_visitor *visit,
                     void *userdata, struct allot_error *err);

/* These two give -ENOENT for an unknown id. */
int store_load_job(struct store *store, struct machine *machine, uint64_t id, struct job *ret_job,
                   struct allot_error *err);
int store_load_command(struct store *store, uint64_t id, struct job_command *ret_command,
                       struct allot_error *err);

/* Adds an array's ranges and lines to its command. */
int store_load_tasks(struct store *store, uint64_t id, struct job_command *command, struct allot_error *err);
/* Appends, as ranges, its tasks that have ended in any state but done and have not been run again. */
int store_list_failed_tasks(struct store *store, uint64_t id, struct buffer *ranges, struct allot_error *err);

int store_last_job_id(struct store *store, uint64_t *ret_id, struct allot_error *err);
/* The job that a user's recent call with this token made, or 0. */
int store_find_token(struct store *store, uid_t uid, const char *token, uint64_t *ret_id,
                     struct allot_error *err);

struct batch_tally {
    uint64_t total;
    uint64_t unsuccessful;
};

int store_tally_batch(struct store *store, uid_t uid, uint64_t after_id, uint64_t last_id,
                      struct batch_tally *ret_tally, struct allot_error *err);
