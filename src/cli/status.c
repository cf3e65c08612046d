#include "cli/status.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/terminal.h"

#include <sys/param.h>

#define TICK_USEC (250 * USEC_PER_MSEC)
/* However long the queue, watching it takes no more than this part of the daemon's time. */
#define TICK_COST_RATIO 20

static bool is_shown;
/* Kept between calls, so that many short ones in a row tick as one long one does. */
static uint64_t next_tick_usec;

void status_show(const char *text)
{
    auto_buffer struct buffer printable = {0};
    if (!terminal_is_ours(STDERR_FILENO))
        return;

    text_append_printable(&printable, text);
    /* With wrapping off it stays on one row, which can be rewritten. */
    fprintf(stderr, "\r\033[K\033[?7l%s\033[?7h", buffer_text(&printable));
    is_shown = true;
}

void status_clear(void)
{
    if (is_shown && terminal_is_ours(STDERR_FILENO))
        fputs("\r\033[K", stderr);
    is_shown = false;
}

static int run_tick(const struct cli *cli, status_tick *tick, void *userdata)
{
    uint64_t began_usec = steady_usec();
    struct cli side = {0};

    if (terminal_is_ours(STDERR_FILENO))
        allot_connect(cli->client->socket_path, &side.client, &side.err);
    int r = tick(side.client ? &side : NULL, userdata);
    allot_disconnect(side.client);
    next_tick_usec = steady_usec() +
                     MIN(MAX(TICK_USEC, (steady_usec() - began_usec) * TICK_COST_RATIO), 10 * USEC_PER_SEC);
    return r;
}

/* Returns 1 when the descriptor is readable, and 0 after one tick if there is none. */
static int tick_until_readable(const struct cli *cli, int fd, status_tick *tick, void *userdata)
{
    next_tick_usec = next_tick_usec ?: steady_usec() + TICK_USEC;
    for (;;) {
        if (poll(&(struct pollfd){fd, POLLIN}, 1, poll_timeout(next_tick_usec)) > 0)
            return 1;

        int r = run_tick(cli, tick, userdata);
        if (r < 0 || fd < 0)
            return r;
    }
}

int status_call(struct cli *cli, const char *method, json_t *parameters, status_tick *tick, void *userdata,
                json_t **ret_reply)
{
    auto_json json_t *call = client_new_call(method, parameters);
    struct allot_client *client = cli->client;

    for (;;) {
        auto_json json_t *message = NULL;

        int r = client_send(client, call, &cli->err);
        if (r == 0 && (r = tick_until_readable(cli, client->stream.fd, tick, userdata)) > 0)
            r = stream_receive(&client->stream, &message, &cli->err);
        if (r == 0)
            return client_read_reply(client, message, ret_reply, &cli->err);
        stream_close(&client->stream);
        if (r != -ECONNRESET)
            return r;

        uint64_t broken_at_usec = steady_usec();
        status_clear();
        do
            r = tick_until_readable(cli, -1, tick, userdata);
        while (r == 0 && !client_reconnect(client, broken_at_usec));
        if (r < 0)
            return r;
    }
}
