/* allot attach: joins the caller's terminal to a background job's, until one of them goes. */
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/cli.h"
#include "client/convert.h"
#include "client/lifeline.h"
#include "protocol/lifeline.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#define ESCAPE_KEY '\035' /* Ctrl-] */
#define DETACH_KEY 'd'
#define DETACH_KEYS "Ctrl-] then d"

enum outcome {
    STILL_ATTACHED,
    DETACHED,
    SIGNALLED,
    TOLD,   /* the last message says how it ended */
    CUT_OFF /* with no word of why */
};

struct attachment {
    uint64_t id;
    int lifeline_fd;
    int signal_fd;
    int signal;
    struct termios original;
    bool is_raw;
    bool reads_input;
    bool after_escape;
    bool is_mid_line;
    union {
        struct lifeline_message message;
        struct lifeline_bytes output;
    } last;
};

static void send_bytes(const struct attachment *attachment, enum lifeline_kind kind, const void *bytes,
                       size_t size)
{
    struct lifeline_bytes packet = {kind};

    memcpy(packet.bytes, bytes, size);
    socket_send(attachment->lifeline_fd, &packet, LIFELINE_BYTES_HEADER + size, NULL, 0, MSG_DONTWAIT);
}

static void send_window(const struct attachment *attachment)
{
    struct winsize window;

    if ((ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 || ioctl(STDIN_FILENO, TIOCGWINSZ, &window) == 0) &&
        window.ws_col > 0)
        send_bytes(attachment, LIFELINE_WINDOW, &window, sizeof window);
}

static void begin(struct attachment *attachment)
{
    if (tcgetattr(STDIN_FILENO, &attachment->original) == 0) {
        struct termios raw = attachment->original;

        log_line("attached to job %" PRIu64 "; " DETACH_KEYS " detaches", attachment->id);
        cfmakeraw(&raw);
        attachment->is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
    }
    attachment->reads_input = true;
    send_window(attachment);
}

static enum outcome relay_input(struct attachment *attachment)
{
    char typed[4096], keys[sizeof typed + 1];
    size_t n_keys = 0;
    bool detaches = false;

    ssize_t size = read(STDIN_FILENO, typed, sizeof typed);
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) {
        attachment->reads_input = false;
        return attachment->is_raw ? DETACHED : STILL_ATTACHED;
    }
    for (const char *key = typed; key < typed + size && !detaches; key++) {
        bool was_escaped = attachment->after_escape;

        detaches = was_escaped && *key == DETACH_KEY;
        attachment->after_escape = attachment->is_raw && !was_escaped && *key == ESCAPE_KEY;
        if (was_escaped && !detaches && *key != ESCAPE_KEY)
            keys[n_keys++] = ESCAPE_KEY;
        if (!detaches && !attachment->after_escape)
            keys[n_keys++] = *key;
    }
    if (n_keys > 0)
        send_bytes(attachment, LIFELINE_INPUT, keys, n_keys);
    return detaches ? DETACHED : STILL_ATTACHED;
}

static enum outcome read_lifeline(struct attachment *attachment)
{
    ssize_t size = lifeline_receive(attachment->lifeline_fd, &attachment->last, sizeof attachment->last);
    const struct lifeline_bytes *output = &attachment->last.output;

    if (size < (ssize_t)LIFELINE_BYTES_HEADER)
        return size == -EAGAIN ? STILL_ATTACHED : CUT_OFF;
    if (output->kind == LIFELINE_ATTACHED)
        begin(attachment);
    if (output->kind == LIFELINE_OUTPUT && (size -= LIFELINE_BYTES_HEADER) > 0) {
        attachment->is_mid_line = output->bytes[size - 1] != '\n';
        if (fd_write_all(STDOUT_FILENO, output->bytes, (size_t)size) < 0) {
            attachment->signal = SIGPIPE;
            return SIGNALLED;
        }
    }
    return output->kind == LIFELINE_ENDED || output->kind == LIFELINE_REFUSED ||
                   output->kind == LIFELINE_REPLACED
               ? TOLD
               : STILL_ATTACHED;
}

static enum outcome read_signal(struct attachment *attachment)
{
    struct signalfd_siginfo info;

    if (read(attachment->signal_fd, &info, sizeof info) != sizeof info)
        return STILL_ATTACHED;
    attachment->signal = (int)info.ssi_signo;
    if (attachment->signal != SIGWINCH)
        return SIGNALLED;
    send_window(attachment);
    return STILL_ATTACHED;
}

static enum outcome take_step(struct attachment *attachment)
{
    /* Input from a file waits for the job. Keys are read even when it takes no more, or nobody could detach.
     */
    bool awaits_room = attachment->reads_input && !attachment->is_raw &&
                       poll(&(struct pollfd){attachment->lifeline_fd, POLLOUT}, 1, 0) == 0;
    struct pollfd sources[] = {{attachment->signal_fd, POLLIN},
                               {attachment->reads_input && !awaits_room ? STDIN_FILENO : -1, POLLIN},
                               {attachment->lifeline_fd, awaits_room ? POLLIN | POLLOUT : POLLIN}};

    poll(sources, ELEMENTS(sources), -1);
    enum outcome outcome = sources[0].revents ? read_signal(attachment) : STILL_ATTACHED;
    if (outcome == STILL_ATTACHED && sources[1].revents)
        outcome = relay_input(attachment);
    if (outcome == STILL_ATTACHED && sources[2].revents & ~POLLOUT)
        outcome = read_lifeline(attachment);
    return outcome;
}

static int relay(struct attachment *attachment, struct allot_error *err)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGWINCH};
    enum outcome outcome = STILL_ATTACHED;
    sigset_t caught, before;

    sigemptyset(&caught);
    for (size_t i = 0; i < ELEMENTS(numbers); i++) {
        struct sigaction action;

        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&caught, numbers[i]);
    }
    auto_close int signal_fd = attachment->signal_fd = signalfd(-1, &caught, SFD_CLOEXEC);
    if (signal_fd < 0)
        return error_set(err, errno, "cannot watch for signals");

    sigprocmask(SIG_BLOCK, &caught, &before);
    while (outcome == STILL_ATTACHED)
        outcome = take_step(attachment);
    if (attachment->is_raw) {
        tcsetattr(STDIN_FILENO, TCSADRAIN, &attachment->original);
        if (attachment->is_mid_line)
            fputc('\n', stderr);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    return (int)outcome;
}

/* For when the job's shim has been killed, and only a daemon can say how it ended. */
static int wait_for_end(struct cli *cli, uint64_t id)
{
    auto_json json_t *reply = NULL;
    auto_allot_job struct allot_job *job = NULL;

    int r = client_call(cli->client, "Wait", json_pack("{s:I}", "id", (json_int_t)id), CALL_LASTING, &reply,
                        &cli->err);
    if (r == 0)
        r = convert_job(reply, &job, &cli->err);
    if (!job)
        return r;
    if (job->reason[0])
        log_line("job %" PRIu64 ": %s", id, job->reason);
    return job->exit_status;
}

static int report(struct cli *cli, struct attachment *attachment, enum outcome outcome)
{
    struct lifeline_message *message = &attachment->last.message;

    message->reason[sizeof message->reason - 1] = '\0';
    if (outcome == SIGNALLED) {
        raise(attachment->signal);
        return 128 + attachment->signal;
    }
    if (outcome == CUT_OFF)
        return wait_for_end(cli, attachment->id);
    if (outcome == DETACHED || message->kind == LIFELINE_REPLACED) {
        log_line("detached%s; job %" PRIu64 " runs on", outcome == DETACHED ? "" : " by another attach",
                 attachment->id);
        return EXIT_SUCCESS;
    }
    if (message->kind == LIFELINE_REFUSED)
        return error_say(&cli->err, EINVAL, "%s", message->reason);

    /* It may have been preempted, and be waiting to run again. */
    if (message->state == ALLOT_CANCELLED)
        log_line("job %" PRIu64 " was ended; 'allot show %" PRIu64 "' says why", attachment->id,
                 attachment->id);
    else if (message->reason[0])
        log_line("job %" PRIu64 ": %s", attachment->id, message->reason);
    return message->value;
}

static int attach_to_job(struct cli *cli)
{
    struct attachment attachment = {.lifeline_fd = -1};

    cli_read_switches(cli, ":", (struct option[]){{0}});
    int r = cli_read_id(cli, &attachment.id);
    if (r == 0)
        r = cli_connect(cli);
    if (r < 0)
        return r;

    auto_json json_t *parameters = json_pack("{s:I}", "id", (json_int_t)attachment.id);
    r = lifeline_call(cli->client, "Attach", parameters, &attachment.lifeline_fd, &cli->err);
    if (r == 0)
        r = relay(&attachment, &cli->err);
    close_fd(&attachment.lifeline_fd);
    return r < 0 ? r : report(cli, &attachment, (enum outcome)r);
}

const struct command command_attach = {
    "attach",
    attach_to_job,
    "Join the terminal of a background job of yours",
    "Usage: allot attach ID\n\n"
    "For a job that was submitted with --tty. Shows its recent output, and passes on what you type, Ctrl-C\n"
    "included. " DETACH_KEYS " detaches, and the job runs on; Ctrl-] twice sends one Ctrl-].\n"
    "A second attach takes over from the first. Exits with the job's status if it ends, else with 0.\n\n"
    "Example: allot attach $(allot submit --tty -g 1 -- python)\n",
};
