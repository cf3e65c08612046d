/* What has been run, in the two forms that can be read quickly however much of it there is: the runs in order
 * of time, and totals for each period. Both are made from the jobs' rows some time after they end. */
#pragma once

#include "base/clock.h"
#include "store/store.h"

/* A job's use of devices from one start to the next end. */
struct run {
    uint64_t job_id;
    uid_t uid;
    char *name; /* or NULL */
    char *queue;
    char *state;
    struct buffer devices; /* strings */
    uint64_t share;        /* of each */
    uint64_t started_usec;
    uint64_t ended_usec; /* 0: it has not */
};

struct period {
    uint64_t since_usec, until_usec;
};

/* These take a list of struct run, which owns their strings. */
void runs_add_copy(struct buffer *runs, const struct run *run);
void runs_clear(struct buffer *runs);

#define auto_runs __attribute__((cleanup(runs_clear)))

void store_add_run(struct store *store, const struct run *run);
/* Of `runs` and the store's own, leaves the newest `count` that overlap the period, newest first. */
int store_list_runs(struct store *store, struct period period, size_t count, struct buffer *runs,
                    struct allot_error *err);
/* Returns how many it has removed. */
size_t store_remove_runs(struct store *store, uint64_t ended_before_usec, size_t most);

/* The shortest period that has totals. Every time zone is a whole number of these from UTC. */
#define TALLY_USEC (USEC_PER_SEC * 15 * 60)

/*
 * Holding is kept as its changes, so that a run touches two periods however long it is. Up to any later
 * moment, a period accounts for held_change * (the time since it began) - held_delay. Both are whole numbers,
 * so a run's start and end cancel exactly.
 */
struct totals {
    uint64_t runs, failed; /* these four are of the runs that started in the period */
    double wait_seconds, longest_wait_seconds;
    int64_t held_change; /* in thousandths of a device */
    int64_t held_delay;  /* each change times its milliseconds from the period's start */
    double watched_seconds, idle_seconds;
};

struct tally_key {
    uint64_t start_usec;
    uid_t uid;
    const char *queue;
    const char *resource; /* empty for a run with no device */
};

/* One of a set, which is NULL when empty. */
struct tally {
    struct tally_key key;
    struct totals totals;
    struct buffer packed_key;
    UT_hash_handle hh;
};

#define TALLIES_FOREACH(item, set) for (const struct tally *item = (set); item; item = item->hh.next)
#define auto_tallies __attribute__((cleanup(tallies_clear)))

/* Adds what happened from `at_usec` on to the period of `key`, which starts no later. */
void tallies_add(struct tally **set, struct tally_key key, uint64_t at_usec, struct totals totals);
void tallies_clear(struct tally **set);

/* Their periods are TALLY_USEC long. */
void store_add_tallies(struct store *store, const struct tally *set);

/* Visits tallies that cover the period exactly once. Its ends are multiples of TALLY_USEC. */
typedef void tally_visitor(struct tally_key key, const struct totals *totals, void *userdata);
int store_visit_tallies(struct store *store, struct period period, tally_visitor *visit, void *userdata,
                        struct allot_error *err);
/* USEC_NEVER if there is none. */
int store_first_tally(struct store *store, uint64_t *ret_start_usec, struct allot_error *err);

/* Every job up to a watermark is in the runs and the totals, except those that are listed as passed over. */
uint64_t store_watermark(struct store *store);
void store_set_watermark(struct store *store, uint64_t id);
void store_set_passed_over(struct store *store, uint64_t id, bool is_passed_over);
/* Appends uint64_t ids. */
int store_list_passed_over(struct store *store, struct buffer *ids, struct allot_error *err);
