/* Taking old jobs out of the store. */
#pragma once

#include "store/store.h"

struct job_age {
    uint64_t id;
    uint64_t array_id; /* 0 unless it is a task whose array is still in the store */
    uint64_t submitted_usec, ended_usec;
    bool has_own_output;
};

/* Appends struct job_age, in order of id. */
int store_list_ages(struct store *store, uint64_t after_id, size_t most, struct buffer *ages,
                    struct allot_error *err);
/* The ids, of uint64_t, are in order. Their contexts stay until a sweep. */
void store_remove_jobs(struct store *store, const struct buffer *ids);

/* The highest id that has been removed, or 0. */
uint64_t store_last_removed_id(struct store *store);
/* -ENOENT, with the right words for an id that was never given and for one that has been removed. */
int store_no_such_job(struct store *store, uint64_t id, struct allot_error *err);

/* Finds the contexts that no job uses by reading every job, since an index would cost each submission a page.
 * It starts zeroed. */
struct context_sweep {
    bool has_begun, has_marked;
    uint64_t last_context_id; /* later ones are not its concern */
    uint64_t job_cursor, context_cursor;
    uint8_t *is_used; /* a bit for each */
};

/* One bounded step. Returns 1 if more are needed. */
int store_sweep_contexts(struct store *store, struct context_sweep *sweep, struct allot_error *err);
void context_sweep_done(struct context_sweep *sweep);
