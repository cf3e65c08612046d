/* Totals are kept for periods of three lengths, so that any span of time is a few periods of each. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "store/database.h"
#include "store/history.h"

#include <inttypes.h>
#include <sys/param.h>

#define WATERMARK_KEY "tallied-through"

static const uint64_t lengths_usec[] = {TALLY_USEC, 96 * TALLY_USEC, 96 * TALLY_USEC * 32};

static struct tally *find_or_add(struct tally **set, struct tally_key key)
{
    auto_buffer struct buffer packed = {0};
    struct tally *tally;

    buffer_append(&packed, (uint64_t[]){key.start_usec, key.uid}, 2 * sizeof(uint64_t));
    size_t queue_offset = packed.size;
    strings_add(&packed, key.queue);
    size_t resource_offset = packed.size;
    strings_add(&packed, key.resource);
    HASH_FIND(hh, *set, packed.data, packed.size, tally);
    if (tally)
        return tally;

    tally = must_calloc(1, sizeof *tally);
    tally->key = (struct tally_key){key.start_usec, key.uid, packed.data + queue_offset,
                                    packed.data + resource_offset};
    tally->packed_key = packed;
    packed = (struct buffer){0};
    HASH_ADD_KEYPTR(hh, *set, tally->packed_key.data, tally->packed_key.size, tally);
    return tally;
}

static int64_t delay_from(uint64_t start_usec, uint64_t at_usec, const struct totals *totals)
{
    return totals->held_delay + totals->held_change * (int64_t)((at_usec - start_usec) / USEC_PER_MSEC);
}

void tallies_add(struct tally **set, struct tally_key key, uint64_t at_usec, struct totals totals)
{
    struct totals *sum = &find_or_add(set, key)->totals;

    sum->runs += totals.runs;
    sum->failed += totals.failed;
    sum->wait_seconds += totals.wait_seconds;
    sum->longest_wait_seconds = MAX(sum->longest_wait_seconds, totals.longest_wait_seconds);
    sum->held_change += totals.held_change;
    sum->held_delay += delay_from(key.start_usec, at_usec, &totals);
    sum->watched_seconds += totals.watched_seconds;
    sum->idle_seconds += totals.idle_seconds;
}

void tallies_clear(struct tally **set)
{
    struct tally *tally = *set;

    HASH_CLEAR(hh, *set);
    while (tally) {
        auto_free struct tally *cleared = tally;

        tally = cleared->hh.next;
        buffer_clear(&cleared->packed_key);
    }
}

static void add_to_row(struct store *store, uint64_t length_usec, const struct tally *tally)
{
    const struct tally_key *key = &tally->key;
    const struct totals *totals = &tally->totals;
    uint64_t start_usec = key->start_usec - key->start_usec % length_usec;

    database_write(
        store, database_query(
                   store,
                   "INSERT INTO totals VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)"
                   " ON CONFLICT (length_usec, start_usec, uid, queue, resource) DO UPDATE SET"
                   " runs = runs + ?6, failed = failed + ?7, wait_seconds = wait_seconds + ?8,"
                   " longest_wait_seconds = max(longest_wait_seconds, ?9), held_change = held_change + ?10,"
                   " held_delay = held_delay + ?11, watched_seconds = watched_seconds + ?12,"
                   " idle_seconds = idle_seconds + ?13",
                   "iiittiirriirr", length_usec, start_usec, (uint64_t)key->uid, key->queue, key->resource,
                   totals->runs, totals->failed, totals->wait_seconds, totals->longest_wait_seconds,
                   (uint64_t)totals->held_change, (uint64_t)delay_from(start_usec, key->start_usec, totals),
                   totals->watched_seconds, totals->idle_seconds));
}

void store_add_tallies(struct store *store, const struct tally *set)
{
    TALLIES_FOREACH(tally, set)
    for (size_t i = 0; i < ELEMENTS(lengths_usec); i++)
        add_to_row(store, lengths_usec[i], tally);
}

static int visit_rows(struct store *store, uint64_t length_usec, struct period period, tally_visitor *visit,
                      void *userdata, struct allot_error *err)
{
    auto_reset sqlite3_stmt *row = database_query(
        store,
        "SELECT start_usec, uid, queue, resource, runs, failed, wait_seconds,"
        " longest_wait_seconds, held_change, held_delay, watched_seconds, idle_seconds FROM totals"
        " WHERE length_usec = ? AND start_usec >= ? AND start_usec < ?",
        "iii", length_usec, period.since_usec, period.until_usec);
    int r;

    while ((r = database_step(store, row, err)) > 0)
        visit((struct tally_key){column_number(row, 0), (uid_t)column_number(row, 1),
                                 column_text(row, 2) ?: "", column_text(row, 3) ?: ""},
              &(struct totals){column_number(row, 4), column_number(row, 5), sqlite3_column_double(row, 6),
                               sqlite3_column_double(row, 7), sqlite3_column_int64(row, 8),
                               sqlite3_column_int64(row, 9), sqlite3_column_double(row, 10),
                               sqlite3_column_double(row, 11)},
              userdata);
    return r;
}

int store_visit_tallies(struct store *store, struct period period, tally_visitor *visit, void *userdata,
                        struct allot_error *err)
{
    size_t level = 0;

    /* Each length covers the two ends, up to where the next can take over. */
    for (; level + 1 < ELEMENTS(lengths_usec); level++) {
        uint64_t next_usec = lengths_usec[level + 1];
        struct period inner = {roundup(period.since_usec, next_usec),
                               period.until_usec - period.until_usec % next_usec};
        if (inner.since_usec >= inner.until_usec)
            break;

        int r = visit_rows(store, lengths_usec[level], (struct period){period.since_usec, inner.since_usec},
                           visit, userdata, err);
        if (r == 0)
            r = visit_rows(store, lengths_usec[level], (struct period){inner.until_usec, period.until_usec},
                           visit, userdata, err);
        if (r < 0)
            return r;
        period = inner;
    }
    return visit_rows(store, lengths_usec[level], period, visit, userdata, err);
}

int store_first_tally(struct store *store, uint64_t *ret_start_usec, struct allot_error *err)
{
    auto_reset sqlite3_stmt *row = database_query(
        store, "SELECT start_usec FROM totals WHERE length_usec = ? ORDER BY start_usec LIMIT 1", "i",
        TALLY_USEC);
    int r = database_step(store, row, err);
    if (r < 0)
        return r;

    *ret_start_usec = r > 0 ? column_number(row, 0) : USEC_NEVER;
    return 0;
}

uint64_t store_watermark(struct store *store)
{
    auto_free char *text = store_setting(store, WATERMARK_KEY);

    return strtoull(text ?: "0", NULL, 10);
}

void store_set_watermark(struct store *store, uint64_t id)
{
    auto_free char *text = must_format("%" PRIu64, id);

    store_set_setting(store, WATERMARK_KEY, text);
}

void store_set_passed_over(struct store *store, uint64_t id, bool is_passed_over)
{
    database_write(store, database_query(store,
                                         is_passed_over ? "REPLACE INTO passed_over VALUES (?)"
                                                        : "DELETE FROM passed_over WHERE job = ?",
                                         "i", id));
}

int store_list_passed_over(struct store *store, struct buffer *ids, struct allot_error *err)
{
    auto_reset sqlite3_stmt *row = database_query(store, "SELECT job FROM passed_over", "");
    int r;

    while ((r = database_step(store, row, err)) > 0)
        buffer_append(ids, &(uint64_t){column_number(row, 0)}, sizeof(uint64_t));
    return r;
}
