#include "shim/console.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/pidfd.h"
#include "base/socket.h"
#include "protocol/lifeline.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define REPLAY_BYTES ((uint64_t)32 * 1024)
/* Has room for a client that is REPLAY_BYTES behind, and for all that a terminal holds when its job ends. */
#define HISTORY_BYTES ((uint64_t)128 * 1024)
/* A slow client slows the job, as any terminal does. One that takes nothing for this long misses output. */
#define STALL_USEC USEC_PER_SEC

enum console_fd {
    CONSOLE_MASTER,
    CONSOLE_LOG,
    CONSOLE_SLAVE, /* held until the main process ends, since a job may close its own and run on */
    CONSOLE_MAIN_PROCESS,
    CONSOLE_CONTROL,
    CONSOLE_FDS,
};

struct console {
    int fds[CONSOLE_FDS];
    char *history;     /* a ring */
    uint64_t produced; /* these two count bytes since the start */
    uint64_t shown;

    int client_fd;
    uint64_t stalled_at_usec; /* when it will count as stalled, if it takes nothing more */
    struct lifeline_bytes input;
    size_t input_size, input_taken;
};

static bool read_output(struct console *console)
{
    size_t offset = console->produced % HISTORY_BYTES;
    ssize_t size = read(console->fds[CONSOLE_MASTER], console->history + offset,
                        MIN(HISTORY_BYTES - offset, LIFELINE_BYTES_MAX));
    if (size <= 0)
        return false;

    /* What a full disk refuses is lost to the log, and the job goes on. */
    fd_write_all(console->fds[CONSOLE_LOG], console->history + offset, (size_t)size);
    if (console->shown == console->produced)
        console->stalled_at_usec = steady_usec() + STALL_USEC;
    console->produced += (uint64_t)size;
    return true;
}

/* From the start of a line, so as not to begin inside a character or an escape sequence. */
static uint64_t start_of_recent_output(const struct console *console)
{
    if (console->produced <= REPLAY_BYTES)
        return 0;

    uint64_t earliest = console->produced - REPLAY_BYTES;
    for (uint64_t at = earliest; at < earliest + REPLAY_BYTES / 2; at++)
        if (console->history[at % HISTORY_BYTES] == '\n')
            return at + 1;
    return earliest;
}

static bool show_output(struct console *console)
{
    if (console->produced - console->shown > HISTORY_BYTES)
        console->shown = start_of_recent_output(console);

    struct lifeline_bytes packet;
    size_t offset = console->shown % HISTORY_BYTES;
    size_t size = MIN(console->produced - console->shown, MIN(HISTORY_BYTES - offset, sizeof packet.bytes));

    packet.kind = LIFELINE_OUTPUT;
    memcpy(packet.bytes, console->history + offset, size);
    if (size == 0 ||
        socket_send(console->client_fd, &packet, LIFELINE_BYTES_HEADER + size, NULL, 0, MSG_DONTWAIT) < 0)
        return false;
    console->shown += size;
    console->stalled_at_usec = steady_usec() + STALL_USEC;
    return true;
}

static void take_client(struct console *console)
{
    char unused;
    int fd;

    if (socket_receive(console->fds[CONSOLE_CONTROL], &unused, 1, &fd, 1, 0) <= 0)
        close_fd(&console->fds[CONSOLE_CONTROL]);
    if (fd < 0)
        return;

    /* Output is sent only while the socket polls as writable, which leaves room for this. */
    lifeline_tell(console->client_fd, (struct lifeline_message){LIFELINE_REPLACED});
    close_fd(&console->client_fd);
    console->client_fd = fd;
    console->shown = start_of_recent_output(console);
    console->stalled_at_usec = steady_usec() + STALL_USEC;
    lifeline_tell(fd, (struct lifeline_message){LIFELINE_ATTACHED});
}

static void resize(const struct console *console, const struct winsize *size)
{
    int fd = console->fds[CONSOLE_MASTER];
    pid_t group = tcgetpgrp(fd);
    struct winsize before;

    /* The kernel signals only a change, but a program that fills the screen must redraw for a new client. */
    if (ioctl(fd, TIOCGWINSZ, &before) == 0 && memcmp(&before, size, sizeof before) != 0)
        ioctl(fd, TIOCSWINSZ, size);
    else if (group > 0)
        kill(-group, SIGWINCH);
}

static void read_client(struct console *console)
{
    ssize_t size = lifeline_receive(console->client_fd, &console->input, sizeof console->input);
    struct winsize window;

    if (size < (ssize_t)LIFELINE_BYTES_HEADER) {
        if (size != -EAGAIN)
            close_fd(&console->client_fd);
    } else if (console->input.kind == LIFELINE_INPUT) {
        console->input_size = (size_t)size - LIFELINE_BYTES_HEADER;
        console->input_taken = 0;
    } else if (console->input.kind == LIFELINE_WINDOW && size == LIFELINE_BYTES_HEADER + sizeof window) {
        memcpy(&window, console->input.bytes, sizeof window);
        resize(console, &window);
    }
}

static bool has_input(const struct console *console)
{
    return console->input_taken < console->input_size;
}

static void give_input(struct console *console)
{
    ssize_t taken = write(console->fds[CONSOLE_MASTER], console->input.bytes + console->input_taken,
                          console->input_size - console->input_taken);

    console->input_taken += taken > 0 ? (size_t)taken : 0;
}

/* Returns false when no process has the terminal open any more. */
static bool take_step(struct console *console)
{
    enum {
        TERMINAL,
        CLIENT,
        MAIN_PROCESS,
        CONTROL,
        SOURCES
    };
    uint64_t unshown = console->client_fd < 0 ? 0 : console->produced - console->shown;
    bool awaits_client = unshown > REPLAY_BYTES && steady_usec() < console->stalled_at_usec;
    struct pollfd sources[SOURCES] = {
        [TERMINAL] = {console->fds[CONSOLE_MASTER],
                      (short)((awaits_client ? 0 : POLLIN) | (has_input(console) ? POLLOUT : 0))},
        [CLIENT] = {console->client_fd, (short)((has_input(console) ? 0 : POLLIN) | (unshown ? POLLOUT : 0))},
        [MAIN_PROCESS] = {console->fds[CONSOLE_MAIN_PROCESS], POLLIN},
        [CONTROL] = {console->fds[CONSOLE_CONTROL], POLLIN},
    };

    poll(sources, SOURCES, awaits_client ? poll_timeout(console->stalled_at_usec) : -1);
    if (sources[TERMINAL].revents & POLLIN)
        read_output(console);
    if (sources[CLIENT].revents & POLLOUT)
        show_output(console);
    if (sources[CLIENT].revents & POLLIN)
        read_client(console);
    else if (sources[CLIENT].revents & (POLLHUP | POLLERR))
        close_fd(&console->client_fd);
    if (has_input(console))
        give_input(console);
    if (sources[CONTROL].revents)
        take_client(console);
    if (sources[MAIN_PROCESS].revents) {
        close_fd(&console->fds[CONSOLE_MAIN_PROCESS]);
        close_fd(&console->fds[CONSOLE_SLAVE]);
    }
    return !(sources[TERMINAL].revents & (POLLHUP | POLLERR));
}

/* The shim's own descriptors close on exec, which never comes for this process. */
static bool keep_only(int fds[CONSOLE_FDS])
{
    for (int i = 0; i < CONSOLE_FDS; i++)
        if ((fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, CONSOLE_FDS)) < 0)
            return false;
    for (int i = 0; i < CONSOLE_FDS; i++)
        if ((fds[i] = dup2(fds[i], i)) < 0)
            return false;
    closefrom(CONSOLE_FDS);
    return true;
}

[[noreturn]] static void keep_console(struct console *console)
{
    prctl(PR_SET_NAME, "allot-console");
    while (take_step(console))
        continue;
    while (read_output(console))
        continue;

    /* The job's end waits for no client: the rest is left in the socket, with room for the shim's word. */
    setsockopt(console->client_fd, SOL_SOCKET, SO_SNDBUF, &(int){2 * HISTORY_BYTES}, sizeof(int));
    while (show_output(console))
        continue;
    _exit(EXIT_SUCCESS);
}

/* By way of a child that exits, so that the job has no child that it did not make. */
static int fork_keeper(struct console *console)
{
    sigset_t all, before;
    int status = 0;

    /* It must outlast the job's TERM, to copy what the job says then. */
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t pid = fork();
    if (pid == 0) {
        console->history = malloc(HISTORY_BYTES);
        pid = console->history && setsid() >= 0 && keep_only(console->fds) ? fork() : -1;
        if (pid == 0)
            keep_console(console);
        _exit(pid < 0 ? errno : 0);
    }
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return -errno;

    sigprocmask(SIG_SETMASK, &before, NULL);
    return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}

int console_start(int control_fd)
{
    auto_close int master_fd = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (master_fd < 0 || unlockpt(master_fd) < 0 ||
        ioctl(master_fd, TIOCSWINSZ, &(struct winsize){.ws_row = 24, .ws_col = 80}) < 0)
        return -errno;

    auto_close int slave_fd = ioctl(master_fd, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    auto_close int main_process_fd = slave_fd < 0 ? -1 : process_open(getpid());
    /* As the leader of its session the job is not stopped by Ctrl-Z, which no shell would be there to undo.
     * It takes the terminal first, so that even the earliest Ctrl-C finds it. */
    if (main_process_fd < 0 || setsid() < 0 || ioctl(slave_fd, TIOCSCTTY, 0) < 0)
        return -errno;

    int r = fork_keeper(&(struct console){{master_fd, STDOUT_FILENO, slave_fd, main_process_fd, control_fd},
                                          .client_fd = -1});
    for (int fd = STDIN_FILENO; r == 0 && fd <= STDERR_FILENO; fd++)
        r = dup2(slave_fd, fd) < 0 ? -errno : 0;
    return r;
}
