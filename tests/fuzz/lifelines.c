/* The clients' ends of a lifeline, kept from the fuzzer's own terminal and output. */
#include "base/file.h"
#include "base/text.h"
#include "fuzz.h"
#include "internals.h"

#include <sys/socket.h>
#include <termios.h>

#define read_lifeline read_run_lifeline
#define take_step take_run_step
#include "client/foreground.c" // NOLINT(bugprone-suspicious-include): to read a lifeline with no daemon
#undef read_lifeline
#undef take_step

static struct buffer shown;

#define tcgetattr(...) (-1)
#define fd_write_all(fd, data, size) (buffer_append(&shown, data, size), 0)
#define log_line(...) buffer_printf(&shown, __VA_ARGS__)
#include "cli/attach.c" // NOLINT(bugprone-suspicious-include): likewise

/* Gives the client's end, at which the packet waits. */
static int deliver(const char *packet, size_t size)
{
    int pair[2];
    int r = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair);

    assert(r == 0);
    socket_send(pair[1], packet, size, nullptr, 0, 0);
    close(pair[1]);
    return pair[0];
}

void read_run_packet(const char *text, size_t size)
{
    auto_close int fd = deliver(text, size);
    struct allot_client client = {};
    struct foreground run = {&client, .lifeline_fd = fd};
    struct allot_job *job = nullptr;
    struct allot_error err;

    stream_init(&client.stream, -1, 0);
    /* The message of a refusal is the shim's, and so may be empty here. */
    if (read_run_lifeline(&run, &err) == 0 && run.last_reply)
        succeeds(convert_job(run.last_reply, &job, &err), &err);
    allot_job_free(job);
    json_decref(run.last_reply);
}

void read_attach_packet(const char *text, size_t size)
{
    auto_close int fd = deliver(text, size);
    struct attachment attachment = {.lifeline_fd = fd};
    enum outcome outcome = read_lifeline(&attachment);

    assert(shown.size == 0 ||
           buffer_equal(&shown, text + LIFELINE_BYTES_HEADER, size - LIFELINE_BYTES_HEADER));
    if (outcome == TOLD)
        report(&(struct cli){}, &attachment, outcome);
    buffer_clear(&shown);
}
