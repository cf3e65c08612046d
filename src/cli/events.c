/* allot events: a line for each change of a job or a device. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/table.h"

#include <inttypes.h>
#include <poll.h>

#define GAP_NOTICE "the daemon restarted or this reader fell behind, so events may have been missed"

static void add_text(struct buffer *line, const char *prefix, const json_t *string)
{
    auto_free char *bytes = json_dup_bytes(string);

    if (bytes && *bytes) {
        buffer_printf(line, "%s", prefix);
        text_append_printable(line, bytes);
    }
}

static void describe_job(const json_t *job, struct buffer *line)
{
    const json_t *devices = json_object_get(job, "devices");

    buffer_printf(line, "job %" PRIu64 " %s", json_number_at(job, "id"), json_text_at(job, "state"));
    if (json_number_at(job, "exit_code"))
        buffer_printf(line, " (%" PRIu64 ")", json_number_at(job, "exit_code"));
    add_text(line, " user=", json_object_get(job, "user"));
    add_text(line, " queue=", json_object_get(job, "queue"));
    add_text(line, " pool=", json_object_get(job, "pool"));
    for (size_t i = 0; i < json_array_size(devices); i++)
        add_text(line, i ? "," : " devices=", json_array_get(devices, i));
    add_text(line, " name=", json_object_get(job, "name"));
    add_text(line, ": ", json_object_get(job, "reason"));
}

static void describe_device(const json_t *device, struct buffer *line)
{
    const json_t *jobs = json_object_get(device, "jobs");

    add_text(line, "device ", json_object_get(device, "name"));
    buffer_printf(line, " %s", json_text_at(device, "state"));
    for (size_t i = 0; i < json_array_size(jobs); i++)
        buffer_printf(line, "%s%lld", i ? "," : " jobs=", json_integer_value(json_array_get(jobs, i)));
    add_text(line, ": ", json_object_get(device, "reason"));
}

static void print_line(const json_t *event)
{
    time_t seconds = (time_t)(json_number_at(event, "time_usec") / USEC_PER_SEC);
    auto_buffer struct buffer line = {0};
    char date[32] = "";
    struct tm parts;

    if (localtime_r(&seconds, &parts))
        strftime(date, sizeof date, "%F %T", &parts);
    if (json_object_get(event, "job"))
        describe_job(json_object_get(event, "job"), &line);
    else if (json_object_get(event, "device"))
        describe_device(json_object_get(event, "device"), &line);
    else
        add_text(&line, "gap: ", json_object_get(event, "reason"));
    printf("%s %s", date, buffer_text(&line));
}

static int print_event(struct cli *cli, json_t *event, bool as_json)
{
    json_t *job = json_object_get(event, "job");

    if (job)
        json_object_set_new(job, "user", json_bytes(user_name(json_number_at(job, "uid"))));
    if (as_json)
        print_json(event, true);
    else
        print_line(event);
    putchar('\n');
    return fflush(stdout) == 0 ? 0 : error_set(&cli->err, errno, "cannot write the output");
}

/* A gap is told once watching has begun again, so that whatever the reader then looks up is not stale. */
static int follow(struct cli *cli, bool as_json, bool *has_watched)
{
    auto_json json_t *call = client_new_call("Watch", json_object());

    json_object_set_new(call, "more", json_true());
    int r = client_send(cli->client, call, &cli->err);
    while (r == 0) {
        auto_json json_t *message = NULL, *reply = NULL;

        r = stream_receive(&cli->client->stream, &message, &cli->err);
        if (r == 0)
            r = client_read_reply(cli->client, message, &reply, &cli->err);
        if (r < 0)
            break;

        if (json_object_get(reply, "event")) {
            r = print_event(cli, json_object_get(reply, "event"), as_json);
        } else if (*has_watched) {
            auto_json json_t *gap = json_pack("{s:I, s:s, s:s}", "time_usec", (json_int_t)date_usec(), "kind",
                                              "gap", "reason", GAP_NOTICE);
            r = print_event(cli, gap, as_json);
        } else {
            log_line("watching for changes");
        }
        *has_watched = true;
    }
    return r;
}

static int stream_events(struct cli *cli)
{
    bool has_watched = false;
    int as_json = 0;

    cli_read_switches(cli, ":", (struct option[]){{"json", no_argument, &as_json, 1}, {0}});
    int r = cli_expect_arguments(cli, 0, 0, "");
    if (r == 0)
        r = cli_connect(cli);
    if (r < 0)
        return r;

    while ((r = follow(cli, as_json, &has_watched)) == -ECONNRESET) {
        uint64_t broken_at_usec = steady_usec();

        do
            poll(NULL, 0, RECONNECT_PAUSE_MSEC);
        while (!client_reconnect(cli->client, broken_at_usec));
    }
    return r;
}

const struct command command_events = {
    "events",
    stream_events,
    "Print changes of jobs and devices as they happen",
    "Usage: allot events [--json]\n\n"
    "Runs until it is interrupted. With --json, each line is an object. After the daemon restarts, or if "
    "the\n"
    "reader falls 4 MiB behind, it carries on with a 'gap' event.\n",
};
