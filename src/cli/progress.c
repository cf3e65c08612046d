#include "cli/progress.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "cli/ids.h"
#include "model/state.h"

#include <inttypes.h>

#define BAR_CELLS 24

/* In tasks, of which any other job is one. */
struct tally {
    uint64_t id;
    uint64_t total, ended, failed, running;
    bool is_listed, is_over;
};

void progress_add(struct progress *progress, uint64_t id)
{
    buffer_append(&progress->jobs, &(struct tally){id, 1}, sizeof(struct tally));
}

void progress_done(struct progress *progress)
{
    status_clear();
    buffer_clear(&progress->jobs);
}

static struct tally tally_of(const json_t *job)
{
    const json_t *tasks = json_object_get(job, "tasks");
    enum allot_state state = (enum allot_state)job_state_from_name(json_text_at(job, "state"));
    bool is_over = job_state_is_final(state);
    struct tally tally = {
        json_number_at(job, "id"), 1,      is_over, is_over && state != ALLOT_DONE, state == ALLOT_RUNNING,
        .is_listed = true,         is_over};

    if (tasks) {
        tally.total = json_number_at(tasks, "total");
        tally.failed = json_number_at(tasks, "failed") + (is_over ? json_number_at(tasks, "waiting") : 0);
        tally.ended = json_number_at(tasks, "done") + tally.failed;
        tally.running = json_number_at(tasks, "running");
    }
    return tally;
}

static int compare_tallies(const void *a, const void *b)
{
    const struct tally *left = a, *right = b;

    return (left->id > right->id) - (left->id < right->id);
}

static int add_if_awaited(struct cli *cli, json_t *job, void *userdata)
{
    struct progress *progress = userdata;
    int kind = job_kind_from_name(json_text_at(job, "kind"));
    struct tally tally = tally_of(job);

    if (kind != JOB_LEASE && kind != JOB_HOLD && tally.id != progress->own_id)
        buffer_append(&progress->jobs, &tally, sizeof tally);
    return 0;
}

static int update_tally(struct cli *cli, json_t *job, void *userdata)
{
    struct buffer *jobs = userdata;
    struct tally now = tally_of(job),
                 *known = bsearch(&now, jobs->data, jobs->size / sizeof now, sizeof now, compare_tallies);

    if (known)
        *known = now;
    return 0;
}

static int look(struct cli *side, struct progress *progress)
{
    struct tally *all = (void *)progress->jobs.data;
    size_t count = progress->jobs.size / sizeof *all;

    if (count == 0)
        return jobs_visit(
            side, json_pack("{s:{s:I, s:b}}", "filter", "uid", (json_int_t)geteuid(), "no_tasks", true),
            add_if_awaited, progress);

    qsort(all, count, sizeof *all, compare_tallies);
    int r = jobs_visit(side,
                       json_pack("{s:{s:I, s:I}}", "filter", "first", (json_int_t)all[0].id, "last",
                                 (json_int_t)all[count - 1].id),
                       update_tally, &progress->jobs);
    VECTOR_FOREACH(struct tally, tally, &progress->jobs) {
        auto_json json_t *job = NULL;

        if (r == 0 && !tally->is_listed && !tally->is_over && (r = job_fetch(side, tally->id, &job)) == 0)
            *tally = tally_of(job);
        tally->is_listed = false;
    }
    return r;
}

static void describe(const struct progress *progress, struct tally sum, struct buffer *line)
{
    uint64_t filled = sum.ended * BAR_CELLS / sum.total, seen = sum.ended - progress->ended_at_first;

    buffer_printf(line, "[");
    for (uint64_t i = 0; i < BAR_CELLS; i++)
        buffer_printf(line, i < filled ? "#" : "-");
    buffer_printf(line, "] %" PRIu64 "/%" PRIu64 ", %" PRIu64 " running", sum.ended, sum.total, sum.running);
    if (sum.failed > 0)
        buffer_printf(line, ", %" PRIu64 " failed", sum.failed);
    /* Until a whole round has ended, the rate says little. */
    if (seen > sum.running && sum.ended < sum.total)
        buffer_printf(
            line, ", about %s left",
            format_duration((steady_usec() - progress->first_look_usec) / seen * (sum.total - sum.ended))
                .text);
}

int progress_draw(struct cli *side, void *userdata)
{
    struct progress *progress = userdata;
    auto_buffer struct buffer line = {0};
    struct tally sum = {0};

    if (!side || look(side, progress) < 0)
        return 0;
    VECTOR_FOREACH(const struct tally, tally, &progress->jobs) {
        sum.total += tally->total;
        sum.ended += tally->ended;
        sum.failed += tally->failed;
        sum.running += tally->running;
    }
    if (!progress->first_look_usec) {
        progress->first_look_usec = steady_usec();
        progress->ended_at_first = sum.ended;
    }
    if (sum.total > 1) {
        describe(progress, sum, &line);
        status_show(line.data);
    }
    return 0;
}
