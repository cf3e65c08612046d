/* The runs are kept by their start within classes of length. One that overlaps a period began at most its
 * class's length before it, so a month-long run does not make every listing read a month of short ones. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "store/database.h"
#include "store/history.h"

#include <sys/param.h>

#define LENGTH_CLASSES 7

/* From 16 seconds, each 16 times the last. */
static uint64_t longest_usec(uint64_t length_class)
{
    return length_class < LENGTH_CLASSES - 1 ? (16 * USEC_PER_SEC) << (4 * length_class) : USEC_NEVER;
}

static int compare_newest_first(const void *left, const void *right)
{
    const struct run *a = left, *b = right;

    if (a->started_usec != b->started_usec)
        return a->started_usec < b->started_usec ? 1 : -1;
    return (a->job_id < b->job_id) - (a->job_id > b->job_id);
}

static void run_done(struct run *run)
{
    free(run->name);
    free(run->queue);
    free(run->state);
    buffer_clear(&run->devices);
}

void runs_add_copy(struct buffer *runs, const struct run *run)
{
    struct run copy = {run->job_id, run->uid, .share = run->share, .started_usec = run->started_usec,
                       .ended_usec = run->ended_usec};

    text_assign(&copy.name, run->name);
    text_assign(&copy.queue, run->queue);
    text_assign(&copy.state, run->state);
    buffer_append(&copy.devices, run->devices.data, run->devices.size);
    buffer_append(runs, &copy, sizeof copy);
}

static void keep_within(struct buffer *runs, struct period period)
{
    size_t kept = 0;

    VECTOR_FOREACH(struct run, run, runs)
        if (run->started_usec <= period.until_usec && (run->ended_usec ?: USEC_NEVER) >= period.since_usec)
            ((struct run *)(void *)runs->data)[kept++] = *run;
        else
            run_done(run);
    runs->size = kept * sizeof(struct run);
}

static void keep_newest(struct buffer *runs, size_t count)
{
    struct run *all = (struct run *)(void *)runs->data;
    size_t total = runs->size / sizeof *all;

    if (total > 0)
        qsort(all, total, sizeof *all, compare_newest_first);
    for (size_t i = count; i < total; i++)
        run_done(&all[i]);
    runs->size = MIN(count, total) * sizeof *all;
}

void runs_clear(struct buffer *runs)
{
    VECTOR_FOREACH(struct run, run, runs)
        run_done(run);
    buffer_clear(runs);
}

void store_add_run(struct store *store, const struct run *run)
{
    uint64_t length_class = 0;

    while (usec_between(run->started_usec, run->ended_usec) > longest_usec(length_class))
        length_class++;
    database_write(store, database_query(store, "REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                                         "iiiiiitttb", length_class, run->started_usec, run->job_id,
                                         run->ended_usec, (uint64_t)run->uid, run->share, run->name,
                                         run->queue, run->state, &run->devices));
}

static int list_class(struct store *store, uint64_t length_class, struct period period, size_t count,
                      struct buffer *runs, struct allot_error *err)
{
    uint64_t earliest_usec = usec_between(longest_usec(length_class), period.since_usec);
    int r;

    if (runs->size == count * sizeof(struct run))
        earliest_usec = MAX(earliest_usec, ((struct run *)(void *)runs->data)[count - 1].started_usec);

    auto_reset sqlite3_stmt *row = database_query(
        store,
        "SELECT job, uid, share, started_usec, ended_usec, name, queue, state, devices FROM runs"
        " WHERE length_class = ? AND started_usec BETWEEN ? AND ? AND ended_usec >= ?"
        " ORDER BY started_usec DESC, job DESC LIMIT ?",
        "iiiii", length_class, earliest_usec, period.until_usec, period.since_usec, (uint64_t)count);
    while ((r = database_step(store, row, err)) > 0) {
        struct run run = {column_number(row, 0), (uid_t)column_number(row, 1), .share = column_number(row, 2),
                          .started_usec = column_number(row, 3), .ended_usec = column_number(row, 4)};

        text_assign(&run.name, column_text(row, 5));
        text_assign(&run.queue, column_text(row, 6));
        text_assign(&run.state, column_text(row, 7));
        column_copy(row, 8, &run.devices);
        buffer_append(runs, &run, sizeof run);
    }
    keep_newest(runs, count);
    return r;
}

int store_list_runs(struct store *store, struct period period, size_t count, struct buffer *runs,
                    struct allot_error *err)
{
    int r = 0;

    keep_within(runs, period);
    keep_newest(runs, count);
    for (uint64_t length_class = 0; r == 0 && length_class < LENGTH_CLASSES; length_class++)
        r = list_class(store, length_class, period, count, runs, err);
    return r;
}

size_t store_remove_runs(struct store *store, uint64_t ended_before_usec, size_t most)
{
    size_t removed = 0;

    for (uint64_t length_class = 0; length_class < LENGTH_CLASSES && removed < most; length_class++) {
        database_write(store,
                       database_query(store,
                                      "DELETE FROM runs WHERE length_class = ?1 AND (started_usec, job) IN"
                                      " (SELECT started_usec, job FROM runs WHERE length_class = ?1"
                                      "  AND started_usec < ?2 AND ended_usec < ?2 LIMIT ?3)",
                                      "iii", length_class, ended_before_usec, (uint64_t)(most - removed)));
        removed += (size_t)sqlite3_changes(store->db);
    }
    return removed;
}
