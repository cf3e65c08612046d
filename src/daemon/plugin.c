#include "daemon/plugin.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/pidfd.h"
#include "base/socket.h"
#include "base/spawn.h"
#include "daemon/events.h"
#include "model/machine.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>
#include <utlist.h>

#define BACKOFF_FIRST_USEC (100 * USEC_PER_MSEC)
#define BACKOFF_MAX_USEC (30 * USEC_PER_SEC)

enum call_kind {
    CALL_OPEN,
    CALL_DISCOVER,
    CALL_HOOK
};

struct plugin_call {
    enum call_kind kind;
    json_t *request;
    plugin_reply_handler *handle;
    void *userdata;
    struct plugin_call *prev, *next;
};

static int on_probe_due(sd_event_source *source, uint64_t usec, void *userdata);

static void probe_after(struct plugin *plugin, uint64_t delay_usec)
{
    if (plugin->state != PLUGIN_RETIRED)
        timer_set(plugin->setup.event, &plugin->next_probe, delay_usec, on_probe_due, plugin);
}

static void finish_call(struct plugin_call *call, const json_t *reply, const char *problem)
{
    if (call->handle)
        call->handle(reply, problem, call->userdata);
    json_decref(call->request);
    free(call);
}

static void fail_calls(struct plugin *plugin, const char *problem)
{
    /* Handlers may queue new calls, which are for the next host. */
    for (struct plugin_call *call = take_pointer(&plugin->calls), *next; call; call = next) {
        next = call->next;
        finish_call(call, NULL, problem);
    }
}

static void disconnect_host(struct plugin *plugin)
{
    /* An idle host ends by itself when its socket closes, and gets to close its plugin first. */
    if (plugin->pidfd >= 0 && plugin->deadline)
        process_signal(plugin->pidfd, SIGKILL);
    source_clear(&plugin->replies);
    source_clear(&plugin->deadline);
    stream_close(&plugin->stream);
}

static void report_failure(struct plugin *plugin, const char *problem)
{
    plugin->state = PLUGIN_FAILED;
    text_assign(&plugin->problem, problem);
    plugin->backoff_usec = MIN(MAX(2 * plugin->backoff_usec, BACKOFF_FIRST_USEC), BACKOFF_MAX_USEC);
    probe_after(plugin, MIN(plugin->backoff_usec, plugin->entry->interval_usec));
    plugin->setup.observe(plugin, NULL, plugin->setup.userdata);
}

static void lose_host(struct plugin *plugin, const char *problem)
{
    if (plugin->pidfd >= 0)
        process_signal(plugin->pidfd, SIGKILL);
    disconnect_host(plugin);
    report_failure(plugin, problem);
    fail_calls(plugin, problem);
}

static int on_deadline(sd_event_source *source, uint64_t usec, void *userdata)
{
    struct plugin *plugin = userdata;
    auto_free char *problem =
        must_format("it did not answer within %s", format_duration(plugin->entry->timeout_usec).text);

    lose_host(plugin, problem);
    return 0;
}

/* A failure to send shows up as the end of the stream. */
static void flush_request(struct plugin *plugin)
{
    bool blocked = stream_flush(&plugin->stream) == -EAGAIN;

    sd_event_source_set_io_events(plugin->replies, blocked ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

static void send_next_call(struct plugin *plugin)
{
    if (!plugin->replies || plugin->deadline || !plugin->calls)
        return;
    stream_queue(&plugin->stream, plugin->calls->request);
    flush_request(plugin);
    timer_set(plugin->setup.event, &plugin->deadline, plugin->entry->timeout_usec, on_deadline, plugin);
}

static struct plugin_call *new_call(enum call_kind kind, json_t *request)
{
    struct plugin_call *call = must_calloc(1, sizeof *call);

    *call = (struct plugin_call){kind, must(request)};
    return call;
}

void plugin_call(struct plugin *plugin, json_t *request, plugin_reply_handler *handle, void *userdata)
{
    struct plugin_call *call = new_call(CALL_HOOK, request);

    call->handle = handle;
    call->userdata = userdata;
    DL_APPEND(plugin->calls, call);
    send_next_call(plugin);
}

void plugin_probe(struct plugin *plugin)
{
    if (plugin->state == PLUGIN_RETIRED)
        return;
    for (const struct plugin_call *call = plugin->calls; call; call = call->next)
        if (call->kind == CALL_DISCOVER)
            return;

    struct plugin_call *call = new_call(CALL_DISCOVER, json_pack("{s:s}", "method", "discover"));
    DL_APPEND(plugin->calls, call);
    send_next_call(plugin);
}

void plugin_read_ranges(const json_t *ranges, struct buffer *nodes)
{
    for (size_t i = 0; i < json_array_size(ranges); i++) {
        uint32_t numbers[4];

        for (size_t j = 0; j < ELEMENTS(numbers); j++)
            numbers[j] = (uint32_t)json_integer_value(json_array_get(json_array_get(ranges, i), j));
        /* The kernel has 12 bits of major and 20 of minor. */
        struct node_range range = {numbers[0] == 'b' ? 'b' : 'c', numbers[1], numbers[2],
                                   MIN(numbers[3], 0xFFFFF)};
        if (range.major <= 0xFFF && range.first_minor <= range.last_minor)
            buffer_append(nodes, &range, sizeof range);
    }
}

static void refuse_settings(struct plugin *plugin, const char *option_name, const char *problem)
{
    size_t line = plugin->entry->line;

    VECTOR_FOREACH(const struct plugin_option, option, &plugin->entry->options)
        if (strcmp(option->name, option_name) == 0)
            line = option->line;

    auto_free char *placed = must_format("%s:%zu: %s", plugin->setup.config->path ?: "", line, problem);
    plugin->misconfigured = plugin->state == PLUGIN_STARTING;
    lose_host(plugin, placed);
}

static void on_opened(struct plugin *plugin, const json_t *reply, const char *problem)
{
    struct allot_error err;

    if (problem && json_object_get(reply, "option")) {
        refuse_settings(plugin, json_text_at(reply, "option"), problem);
    } else if (problem) {
        lose_host(plugin, problem);
    } else if (resource_canonical_name(json_text_at(reply, "resource"), plugin->resource, &err) < 0) {
        refuse_settings(plugin, "resource", err.message);
    } else if (strcmp(plugin->resource, RESOURCE_VCORES) == 0 ||
               strcmp(plugin->resource, RESOURCE_MEMORY) == 0) {
        refuse_settings(plugin, "resource", "devices cannot count as memory or vcores");
    } else {
        buffer_clear(&plugin->guards);
        buffer_clear(&plugin->idle_env);
        plugin_read_ranges(json_object_get(reply, "guards"), &plugin->guards);
        json_to_strings(json_object_get(reply, "environment"), &plugin->idle_env);
        plugin->has_allocated = json_is_true(json_object_get(reply, "allocated"));
        plugin->has_released = json_is_true(json_object_get(reply, "released"));
        plugin->has_choose = json_is_true(json_object_get(reply, "choose"));
        plugin->registered = true;
        plugin->setup.observe(plugin, NULL, plugin->setup.userdata);
    }
}

static void on_discovered(struct plugin *plugin, const json_t *reply, const char *problem)
{
    const json_t *devices = json_object_get(reply, "devices");

    plugin->no_hardware = json_number_at(reply, "errno") == ENODEV;
    if (!json_is_array(devices)) {
        report_failure(plugin, problem ?: "it sent no list of devices");
        return;
    }
    plugin->state = PLUGIN_READY;
    plugin->backoff_usec = 0;
    text_assign(&plugin->problem, NULL);
    probe_after(plugin, plugin->entry->interval_usec);
    plugin->setup.observe(plugin, devices, plugin->setup.userdata);
}

static int on_host_io(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    struct plugin *plugin = userdata;
    auto_json json_t *reply = NULL;
    struct allot_error err;

    if (events & EPOLLOUT)
        flush_request(plugin);

    ssize_t size = stream_fill(&plugin->stream);
    int r = size > 0 ? stream_next(&plugin->stream, &reply, &err) : 0;
    if (size == -EAGAIN || (size > 0 && r == 0))
        return 0;
    if (r <= 0 || !plugin->deadline) {
        lose_host(plugin, size > 0 ? "its process sent garbage" : "its process ended");
        return 0;
    }

    struct plugin_call *call = plugin->calls;
    auto_free char *problem = json_dup_bytes(json_object_get(reply, "error"));
    DL_DELETE(plugin->calls, call);
    source_clear(&plugin->deadline);
    if (call->kind == CALL_OPEN)
        on_opened(plugin, reply, problem);
    else if (call->kind == CALL_DISCOVER)
        on_discovered(plugin, reply, problem);
    finish_call(call, problem ? NULL : reply, problem);
    send_next_call(plugin);
    return 0;
}

static json_t *open_request(const struct plugin *plugin)
{
    json_t *options = json_object();

    VECTOR_FOREACH(const struct plugin_option, option, &plugin->entry->options)
        json_object_set_new(options, option->name, json_from_strings(&option->values));
    return json_pack("{s:s, s:o, s:o, s:b, s:o}", "method", "open", "path", json_bytes(plugin->entry->path),
                     "config_dir", json_bytes(plugin->setup.config->directory ?: "/"), "enforced",
                     plugin->setup.enforced, "options", options);
}

static int start_host(struct plugin *plugin, struct allot_error *err)
{
    if (plugin->pidfd >= 0 && poll(&(struct pollfd){plugin->pidfd, POLLIN}, 1, 0) == 0)
        return error_say(err, EBUSY, "its process is stuck in the driver and cannot be ended");
    close_fd(&plugin->pidfd);

    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return error_set(err, errno, "cannot make a socket");
    auto_close int ours = fds[0], theirs = fds[1];

    pid_t pid;
    char *argv[] = {(char *)plugin->setup.host_program, plugin->entry->key, NULL};
    int r = spawn_helper(argv, environ, STDERR_FILENO, &theirs, 1, &pid, err);
    if (r < 0)
        return r;

    plugin->pidfd = process_open(pid);
    fcntl(ours, F_SETFL, O_NONBLOCK);
    stream_init(&plugin->stream, take_fd(&ours), REQUEST_MAX_BYTES);
    watch_set(plugin->setup.event, &plugin->replies, plugin->stream.fd, EPOLLIN, false, on_host_io, plugin);

    struct plugin_call *call = new_call(CALL_OPEN, open_request(plugin));
    DL_PREPEND(plugin->calls, call);
    send_next_call(plugin);
    return 0;
}

static int on_probe_due(sd_event_source *source, uint64_t usec, void *userdata)
{
    struct plugin *plugin = userdata;
    struct allot_error err;

    if (!plugin->replies && start_host(plugin, &err) < 0)
        lose_host(plugin, err.message);
    else
        plugin_probe(plugin);
    return 0;
}

struct plugin *plugin_new(const struct plugin_setup *setup, const struct plugin_entry *entry)
{
    struct plugin *plugin = must_calloc(1, sizeof *plugin);

    *plugin = (struct plugin){*setup, entry, .pidfd = -1};
    stream_init(&plugin->stream, -1, REQUEST_MAX_BYTES);
    probe_after(plugin, 0);
    return plugin;
}

void plugin_doze(struct plugin *plugin)
{
    plugin->state = PLUGIN_DORMANT;
    text_assign(&plugin->problem, NULL);
    disconnect_host(plugin);
    probe_after(plugin, plugin->entry->interval_usec);
}

void plugin_retire(struct plugin *plugin)
{
    plugin->state = PLUGIN_RETIRED;
    source_clear(&plugin->next_probe);
    disconnect_host(plugin);
    close_fd(&plugin->pidfd);
    buffer_clear(&plugin->guards);
    buffer_clear(&plugin->rejected_nodes);
    buffer_clear(&plugin->idle_env);
}

void plugin_free(struct plugin *plugin)
{
    plugin_retire(plugin);
    fail_calls(plugin, "the daemon is stopping");
    free(plugin->problem);
    free(plugin->logged_problem);
    free(plugin);
}
