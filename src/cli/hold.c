/* allot hold: keeps devices for interactive work, from now or from a set time. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/ids.h"
#include "cli/request.h"
#include "cli/status.h"
#include "cli/when.h"
#include "client/convert.h"

#include <inttypes.h>
#include <signal.h>

static volatile sig_atomic_t caught_signal;

static void note_signal(int number)
{
    caught_signal = number;
}

/* A hold that nobody waits for any more would keep its devices for hours. A second signal ends us at once. */
static void catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};

    for (size_t i = 0; i < ELEMENTS(numbers); i++) {
        struct sigaction action;

        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaction(
                numbers[i],
                &(struct sigaction){.sa_handler = note_signal, .sa_flags = (int)(SA_RESETHAND | SA_RESTART)},
                NULL);
    }
}

static int say_why_it_waits(struct cli *side, void *userdata)
{
    auto_allot_job struct allot_job *job = NULL;

    if (!caught_signal && side &&
        allot_show(side->client, *(const uint64_t *)userdata, &job, &side->err) == 0 &&
        job->state == ALLOT_WAITING) {
        auto_free char *line = must_format("allot: hold %" PRIu64 " is waiting: %s", job->id, job->reason);
        status_show(line);
    }
    return caught_signal ? -EINTR : 0;
}

static int give_up(struct cli *cli, uint64_t id)
{
    if (allot_cancel(cli->client, id, 0, &cli->err) < 0)
        return error_wrap(&cli->err, EIO, "cannot cancel hold %" PRIu64, id);
    log_line("hold %" PRIu64 " is cancelled", id);
    raise(caught_signal);
    return 128 + caught_signal;
}

static bool has_item(const json_t *list, const char *key, uint64_t id)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);

        if ((uint64_t)json_integer_value(key ? json_object_get(item, key) : item) == id)
            return true;
    }
    return false;
}

/* By their short names. */
static void name_devices(struct cli *cli, uint64_t id, struct buffer *text)
{
    auto_json json_t *reply = NULL;
    json_t *device;
    size_t i;

    cli_call(cli, "ListDevices", json_object(), &reply);
    json_array_foreach(json_object_get(reply, "devices"), i, device)
        if (has_item(json_object_get(device, "jobs"), NULL, id) ||
            has_item(json_object_get(device, "bookings"), "job", id))
            buffer_printf(text, "%s%s", text->size ? "," : "", json_text_at(device, "name"));
}

static int confirm(struct cli *cli, const json_t *job)
{
    uint64_t id = json_number_at(job, "id"),
             from_usec = json_number_at(job, "started_usec") ?: json_number_at(job, "starts_usec");
    struct short_text until = format_date(from_usec + json_number_at(job, "time_limit_usec"));
    auto_buffer struct buffer devices = {0};

    if (json_number_at(job, "ended_usec")) {
        auto_free char *reason = json_dup_bytes(json_object_get(job, "reason"));
        log_line("hold %" PRIu64 " has ended: %s", id, reason ?: json_text_at(job, "state"));
        return convert_exit_status(job);
    }

    name_devices(cli, id, &devices);
    if (!json_number_at(job, "started_usec"))
        log_line("booked %s from %s until %s", buffer_text(&devices), format_date(from_usec).text,
                 until.text);
    else if (isatty(STDERR_FILENO))
        log_line("holding %s until %s; enter it with 'allot exec %" PRIu64 "'", devices.data ?: "no device",
                 until.text, id);
    return 0;
}

static int await_devices(struct cli *cli, uint64_t id)
{
    auto_json json_t *reply = NULL;
    int r = status_call(cli, "Wait", json_pack("{s:I, s:b}", "id", (json_int_t)id, "start", true),
                        say_why_it_waits, &id, &reply);

    status_clear();
    if (caught_signal)
        return give_up(cli, id);
    return r < 0 ? r : confirm(cli, json_object_get(reply, "job"));
}

static int hold_devices(struct cli *cli)
{
    auto_request_flags struct request_flags flags = {0};
    auto_json json_t *booking = NULL;
    uint64_t id = 0;

    int r = request_flags_read(cli, REQUEST_HOLD, &flags);
    if (r == 0 && flags.at && when_parse(flags.at, date_usec(), &flags.request.starts_usec, &cli->err) < 0)
        r = error_wrap(&cli->err, EINVAL, "--at");
    if (r == 0)
        r = cli_connect(cli);
    if (r < 0)
        return r;

    if (!flags.at && !flags.no_wait)
        catch_signals();
    r = allot_hold(cli->client, &flags.request, &id, &cli->err);
    if (r < 0)
        return r;

    cli_announce_job(cli, id);
    fflush(stdout);
    if (!flags.at)
        return flags.no_wait ? 0 : await_devices(cli, id);
    r = job_fetch(cli, id, &booking);
    return r < 0 ? r : confirm(cli, booking);
}

const struct command command_hold = {
    "hold",
    hold_devices,
    "Keep devices for interactive work, now or from a set time",
    "Usage: allot hold [OPTIONS]\n\n" NEW_JOB_HELP
    "      --at TIME            Book them from then: 14:00, 'tomorrow 9:00', '2027-03-01 09:00', +2h\n"
    "      --no-wait            Return before it has them\n\n"
    "Prints the hold's id, and returns when it has its devices; Ctrl-C before then cancels it. A booking\n"
    "returns at once. It ends at its time limit (the queue's default, else 8h), or with 'allot cancel'.\n\n"
    "Example: id=$(allot hold -g 1 -t 4h); allot exec $id; allot update -t +1h $id\n",
};
