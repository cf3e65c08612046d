#include "top/feed.h"

#include "base/cleanup.h"
#include "base/clock.h"

#include <fcntl.h>
#include <sys/param.h>

static void snapshot_clear(struct snapshot *snapshot)
{
    for (size_t i = 0; i < REPLY_COUNT; i++)
        json_decref(snapshot->replies[i]);
    *snapshot = (struct snapshot){0};
}

static int hang_up(struct feed *feed, int result)
{
    allot_disconnect(take_pointer(&feed->client));
    snapshot_clear(&feed->next);
    feed->asked_usec = 0;
    return result;
}

void feed_done(struct feed *feed)
{
    hang_up(feed, 0);
    snapshot_clear(&feed->shown);
}

static json_t *list_jobs(const char *state, uint64_t skip, uint64_t limit)
{
    return client_new_call("ListJobs", json_pack("{s:{s:[s]}, s:I, s:I}", "filter", "states", state, "skip",
                                                 (json_int_t)skip, "limit", (json_int_t)limit));
}

static json_t *make_call(const struct feed *feed)
{
    const struct snapshot *next = &feed->next;

    switch (feed->awaited) {
    case REPLY_MACHINE:
        return client_new_call("GetMachine", json_object());
    case REPLY_DEVICES:
        return client_new_call("ListDevices", json_pack("{s:b}", "refresh", feed->is_live));
    case REPLY_QUEUES:
        return client_new_call("ListQueues", json_object());
    case REPLY_RUNNING:
        return list_jobs("running", next->first_job, feed->n_jobs);
    default:
        return list_jobs("waiting",
                         next->first_job - MIN(next->first_job, snapshot_total(next, REPLY_RUNNING)),
                         feed->n_jobs - json_array_size(snapshot_list(next, REPLY_RUNNING, "jobs")));
    }
}

static int ask(struct feed *feed, enum reply reply, struct allot_error *err)
{
    feed->awaited = reply;
    feed->asked_usec = steady_usec();

    auto_json json_t *call = make_call(feed);
    int r = client_send(feed->client, call, err);
    return r < 0 ? hang_up(feed, r) : 0;
}

int feed_start(struct feed *feed, bool only_jobs, uint64_t first_job, uint64_t n_jobs,
               struct allot_error *err)
{
    int r = feed->client ? 0 : allot_connect(NULL, &feed->client, err);
    if (r < 0)
        return r;
    fcntl(feed->client->stream.fd, F_SETFL, O_NONBLOCK);

    for (size_t i = 0; only_jobs && i < REPLY_RUNNING; i++)
        feed->next.replies[i] = json_incref(feed->shown.replies[i]);
    feed->next.first_job = first_job;
    feed->n_jobs = MAX(n_jobs, 1);
    return ask(feed, only_jobs ? REPLY_RUNNING : REPLY_MACHINE, err);
}

int feed_fd(const struct feed *feed)
{
    return feed->asked_usec ? feed->client->stream.fd : -1;
}

int feed_read(struct feed *feed, struct allot_error *err)
{
    auto_json json_t *message = NULL;

    int r = stream_receive(&feed->client->stream, &message, err);
    if (r == -EAGAIN)
        return 0;
    if (r == 0)
        r = client_read_reply(feed->client, message, &feed->next.replies[feed->awaited], err);
    if (r < 0)
        return hang_up(feed, r);
    if (feed->awaited + 1 < REPLY_COUNT)
        return ask(feed, feed->awaited + 1, err);

    snapshot_clear(&feed->shown);
    feed->shown = feed->next;
    feed->shown.date_usec = date_usec();
    feed->next = (struct snapshot){0};
    feed->asked_usec = 0;
    return 1;
}
