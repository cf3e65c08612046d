/* What allot's processes send each other, and any user can send the daemon. */
#include "client/convert.h"
#include "daemon/job_filter.h"
#include "daemon/parameters.h"
#include "daemon/submission.h"
#include "fuzz.h"
#include "model/tasks.h"
#include "packets.h"
#include "plugins/reports.h"
#include "protocol/stream.h"

#include <sys/param.h>
#include <sys/socket.h>

#define FRAME_MAX_BYTES 512
#define PIECE_BYTES 97

/* However the bytes are cut up, each NUL ends one message. */
static void read_frames(const char *text, size_t size)
{
    __attribute__((cleanup(stream_close))) struct stream stream;
    size_t n_ends = 0, n_messages = 0;
    struct allot_error err;
    int pair[2];

    int r = socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair);
    assert(r == 0);
    auto_close int writer_fd = pair[1];
    stream_init(&stream, pair[0], FRAME_MAX_BYTES);

    for (size_t at = 0; at < size; at += PIECE_BYTES) {
        ssize_t count = write(writer_fd, text + at, MIN(PIECE_BYTES, size - at));

        for (ssize_t i = 0; i < count; i++)
            n_ends += !text[at + (size_t)i];
        while ((count = stream_fill(&stream)) > 0)
            for (json_t *message = nullptr; stream_next(&stream, &message, &err) != 0; n_messages++)
                json_decref(take_pointer(&message));
        if (count == -EMSGSIZE)
            return;
        assert(n_messages == n_ends && stream_unused(&stream.input) <= FRAME_MAX_BYTES);
    }
}

static json_t *load(const char *text, size_t size)
{
    return json_loadb(text, size, JSON_ALLOW_NUL, nullptr);
}

static void check_submission(json_t *parameters, enum job_kind kind)
{
    __attribute__((cleanup(machine_done))) struct machine machine;
    auto_submission struct submission submission = {.job.kind = kind};
    struct job *job = &submission.job;
    struct allot_error err;

    machine_init(&machine, 8, 1024);
    machine.shares_gpus = true;
    size_t gpu = (size_t)machine_ensure_resource(&machine, RESOURCE_GPU);
    machine.resources[gpu].of_devices = true;
    machine_append_device(&machine, "gpu0")->resource = gpu;
    machine_append_device(&machine, "gpu1")->resource = gpu;

    if (!succeeds(submission_read(parameters, &submission, &err), &err) ||
        !succeeds(delegation_read(&(struct peer){}, &submission.delegation, job, &err), &err) ||
        !succeeds(parameters_amend_request(&machine, submission.resources, &submission.devices, &job->request,
                                           &err),
                  &err))
        return;
    assert(kind == JOB_LEASE || (submission.command.argv.size > 0 && submission.command.directory[0] == '/'));
    assert(job->tasks.total <= TASKS_MAX && abs(job->priority) <= PRIORITY_MAX && job->uid != (uid_t)-1);
    VECTOR_FOREACH(const struct demand, demand, &job->request.demands)
        assert(demand->amount <= AMOUNT_MAX * WHOLE_DEVICE);
}

static void read_submission(const char *text, size_t size)
{
    auto_json json_t *parameters = load(text, size);

    for (enum job_kind kind = JOB_BATCH; parameters && kind <= JOB_HOLD; kind++)
        if (kind != JOB_ARRAY)
            check_submission(parameters, kind);
}

/* Lines of NAME=JSON, so that few changes are lost to the syntax. */
static void read_request(const char *text, size_t size)
{
    auto_json json_t *request = json_object(), *command = json_pack("{s:[s]}", "argv", "true");
    auto_json json_t *bare = json_pack("{s:O}", "request", request);
    auto_json json_t *whole = json_pack("{s:O, s:O}", "request", request, "command", command);
    auto_free char *copy = must(strdup(text));

    for (char *rest = copy; rest;) {
        char *value = strsep(&rest, "\n"), *name = strsep(&value, "=");

        if (value)
            json_object_set_new(*name == '.' ? command : request, name + (*name == '.'),
                                json_loads(value, JSON_DECODE_ANY | JSON_ALLOW_NUL, nullptr)
                                    ?: json_string(value));
    }
    check_submission(whole, JOB_BATCH);
    check_submission(bare, JOB_HOLD);
}

static void read_filter(const char *text, size_t size)
{
    auto_json json_t *json = load(text, size);
    auto_filter struct job_filter filter;
    struct allot_error err;

    if (succeeds(job_filter_read(json, &filter, &err), &err))
        job_filter_matches(&filter, &(struct job){.id = 1, .name = "lr-0.1", .queue = "research.vision"});
}

static void read_plugin_report(const char *text, size_t size)
{
    auto_json json_t *report = load(text, size);
    auto_device struct device device = {};
    auto_buffer struct buffer guards = {};
    struct allot_error err;

    succeeds(reports_read_resource(report, (char[RESOURCE_NAME_MAX]){}, &err), &err);
    reports_add_guards(report, &guards);
    if (succeeds(reports_read_device(report, &device, &err), &err))
        assert(strlen(device.id) < DEVICE_ID_MAX && strings_count(&device.attributes) % 2 == 0);
}

static void read_reply(const char *text, size_t size)
{
    auto_json json_t *reply = load(text, size);
    struct allot_job *job;
    struct allot_error err;

    if (succeeds(convert_job(reply, &job, &err), &err))
        allot_job_free(job);
}

const struct parser parsers[] = {
    {'f', read_frames},        {'s', read_submission}, {'q', read_request},      {'l', read_filter},
    {'p', read_plugin_report}, {'r', read_reply},      {'k', read_shim_packets}, {},
};
