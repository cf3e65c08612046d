#include "plugin-check/subject.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/units.h"

#include <sys/wait.h>

#define EXIT_POLL_USEC 1000

void subject_init(struct subject *subject, const struct plugin_setup *setup)
{
    *subject = (struct subject){
        .plugin = {*setup, &setup->config->plugins[0]},
        .deadlines = {"deadlines", "Bound every wait for the driver, or give a longer timeout=, here and in "
                                   "the config."},
        .crashes = {"crashes", "Return a negative errno rather than exit, and leave descriptor 3 alone. To "
                               "find a crash, run this under `valgrind --trace-children=yes`."},
    };
}

void subject_done(struct subject *subject)
{
    json_decref(subject->registration);
    json_decref(subject->reply);
    free(subject->problem);
}

static uint64_t timeout_usec(const struct subject *subject)
{
    return subject->plugin.entry->timeout_usec;
}

/* Gives its wait status, or -1 if it does not end. After that, no status could be told from that one's. */
static int end_process(struct subject *subject)
{
    uint64_t deadline_usec = steady_usec() + timeout_usec(subject);
    int status = 0;

    worker_free(take_pointer(&subject->worker));
    while (!subject->has_straggler && waitpid(-1, &status, WNOHANG) == 0) {
        subject->has_straggler = steady_usec() > deadline_usec;
        if (subject->has_straggler)
            return -1;
        usleep(EXIT_POLL_USEC);
    }
    return status;
}

static void note_crash(struct subject *subject, const char *call, int status)
{
    if (status > 0 && WIFSIGNALED(status))
        verdict_object(&subject->crashes, "in %s, its process died: %s", call, strsignal(WTERMSIG(status)));
    else if (status > 0)
        verdict_object(&subject->crashes, "in %s, its process exited with %d", call, WEXITSTATUS(status));
    else
        verdict_object(&subject->crashes, "in %s, %s", call, subject->problem);
}

static void close_plugin(struct subject *subject)
{
    int status = subject->worker ? end_process(subject) : 0;

    if (status < 0)
        verdict_object(&subject->deadlines, "close took over %s",
                       format_duration(timeout_usec(subject)).text);
    else if (status > 0)
        note_crash(subject, "close", status);
}

static void on_reply(const json_t *reply, const char *problem, void *userdata)
{
    struct subject *subject = userdata;

    json_decref(subject->reply);
    subject->reply = json_incref((json_t *)reply);
    text_assign(&subject->problem, problem);
    subject->is_answered = true;
}

bool subject_call(struct subject *subject, const char *name, json_t *request)
{
    uint64_t start_usec = steady_usec();

    subject->is_answered = false;
    worker_call(subject->worker, request, timeout_usec(subject), on_reply, subject);
    while (!subject->is_answered)
        if (sd_event_run(subject->plugin.setup.event, UINT64_MAX) < 0)
            worker_lose(subject->worker, "the event loop failed");

    uint64_t taken_usec = steady_usec() - start_usec;
    if (taken_usec > subject->slowest_usec) {
        subject->slowest_usec = taken_usec;
        subject->slowest_call = name;
    }
    if (!subject->reply) {
        int status = end_process(subject);

        if (taken_usec >= timeout_usec(subject))
            verdict_object(&subject->deadlines, "%s took over %s", name,
                           format_duration(timeout_usec(subject)).text);
        else
            note_crash(subject, name, status);
    }
    return !subject->problem;
}

bool subject_open(struct subject *subject)
{
    close_plugin(subject);
    subject->worker = plugin_new_worker(&subject->plugin, false, (struct worker_observer){0});
    if (!subject_call(subject, "open", plugin_open_request(&subject->plugin))) {
        close_plugin(subject);
        return false;
    }
    if (!subject->registration)
        subject->registration = json_incref(subject->reply);
    return true;
}

bool subject_discover(struct subject *subject)
{
    return subject_call(subject, "discover", json_pack("{s:s}", "method", "discover"));
}

void subject_blame(const struct subject *subject, struct verdict *verdict, const char *when)
{
    verdict_object(verdict, "%s%s%s", when ?: "", when ? ": " : "", subject->problem);
    if (!subject->reply)
        verdict->fix = "See deadlines and crashes, below.";
}

bool subject_has(const struct subject *subject, const char *feature)
{
    return json_is_true(json_object_get(subject->registration, feature));
}

void subject_conclude(struct subject *subject)
{
    close_plugin(subject);
    verdict_give(&subject->deadlines, "the slowest call, %s, took %.0f ms of the %s allowed",
                 subject->slowest_call, (double)subject->slowest_usec / USEC_PER_MSEC,
                 format_duration(timeout_usec(subject)).text);
    verdict_give(&subject->crashes, "none");
}
