/* No process can start or be signalled: the job is never adopted, entered, or advanced to its start. */
#include "packets.h"

#include "fuzz.h"
#include "shim/watch.h"

#include "shim/console.c" // NOLINT(bugprone-suspicious-include): for read_client

static void make_lifeline(int pair[2])
{
    int r = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair);

    assert(r == 0);
}

static void give_order(struct watch *watch, const char *packet, size_t size)
{
    struct shim_order order = {};

    memcpy(&order, packet, MIN(size, sizeof order));
    if (order.kind != SHIM_ADOPT && order.kind != SHIM_EXEC)
        watch_obey(watch, &order, (int[SHIM_FDS]){-1, -1, -1, -1, -1, -1});
}

static void give_console(const char *packet, size_t size)
{
    struct console console = {{-1, -1, -1, -1, -1}};
    int pair[2];

    make_lifeline(pair);
    console.client_fd = pair[0];
    socket_send(pair[1], packet, size, nullptr, 0, 0);
    read_client(&console);
    assert(console.input_size <= size);
    close_fd(&console.client_fd);
    close_fd(&pair[1]);
}

static void describe_report(const struct launch_host *host, const char *packet, size_t size)
{
    struct watch watch;

    watch_init(&watch, host);
    memcpy(&watch.report, packet, MIN(size, sizeof watch.report - 1));
    assert(job_state_is_final(watch_describe_end(&watch).state));
}

void read_shim_packets(const char *text, size_t size)
{
    const struct launch_host host = {-1, .failure = (char[FAILURE_SIZE]){}};
    __attribute__((cleanup(watch_close))) struct watch watch;
    int pair[2];

    make_lifeline(pair);
    auto_close int client_fd = pair[1];
    watch_init(&watch, &host);
    watch_obey(&watch, &(struct shim_order){SHIM_PREPARE},
               (int[SHIM_FDS]){-1, -1, -1, -1, [SHIM_FD_LIFELINE] = pair[0], -1});

    for (size_t at = 2, length; at <= size; at += length + 2) {
        length = MIN((unsigned char)text[at - 1], size - at);
        if (text[at - 2] == 'o') {
            give_order(&watch, text + at, length);
        } else if (text[at - 2] == 'c') {
            give_console(text + at, length);
        } else if (text[at - 2] == 'r') {
            describe_report(&host, text + at, length);
        } else if (watch_lifeline_to_poll(&watch) >= 0) {
            socket_send(client_fd, text + at, length, nullptr, 0, 0);
            watch_read_lifeline(&watch);
        }
        assert(watch.phase != WATCH_RUNNING && watch.launch.stdio[0] < 0);
    }
}
