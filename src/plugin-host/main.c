/*
 * allot-plugin-host: runs one plugin, so that a crash or a hang in vendor code is this process's alone.
 * The daemon sends one request at a time on descriptor 3. A reply that has "error" is a failure. A message
 * that has "news" is no reply: it asks for a discovery, tells how programming is going, or is the lookout's.
 */
#include "base/cleanup.h"
#include "base/spawn.h"
#include "plugin-host/host.h"
#include "protocol/stream.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

int host_send(json_t *message)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct stream output = {SPAWN_FIRST_FD, .received_fd = -1, .fd_to_send = -1};

    pthread_mutex_lock(&lock);
    int r = stream_queue(&output, message);
    if (r == 0)
        r = stream_flush(&output);
    pthread_mutex_unlock(&lock);
    json_decref(message);
    return r;
}

static int answer(struct host *host, const json_t *request)
{
    struct allot_error err = {""};
    json_t *reply = json_object();

    int r = host_confine_tools(request, &err);
    if (r == 0)
        r = host_dispatch(host, request, reply, &err);
    if (r < 0) {
        err.message[sizeof err.message - 1] = '\0';
        auto_json json_t *partial = reply;
        reply = json_pack("{s:o, s:i, s:o*, s:O*}", "error",
                          json_bytes(err.message[0] ? err.message : strerror(-r)), "errno", -r, "option",
                          json_bytes(host->rejected_option), "guards", json_object_get(partial, "guards"));
    }
    return host_send(reply);
}

int main(void)
{
    struct host host = {.lookout.inotify_fd = -1};
    struct stream stream;
    struct allot_error err;

    /* Stuck in a driver, we would not notice the daemon's end, and each restart would leave one more
     * of us. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (fcntl(SPAWN_FIRST_FD, F_SETFD, FD_CLOEXEC) < 0) {
        fputs("allot-plugin-host is started by allotd.\n", stderr);
        return EXIT_FAILURE;
    }

    stream_init(&stream, SPAWN_FIRST_FD, REQUEST_MAX_BYTES);
    for (;;) {
        auto_json json_t *request = NULL;

        lookout_await_request(&host.lookout, SPAWN_FIRST_FD);
        if (stream_receive(&stream, &request, &err) < 0 || answer(&host, request) < 0)
            break;
    }
    if (host.is_open && host.plugin.close)
        host.plugin.close(host.state);
    /* A vendor library's exit handlers can hang as well as its calls. */
    _exit(EXIT_SUCCESS);
}
