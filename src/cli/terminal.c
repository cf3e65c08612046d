#include "cli/terminal.h"

#include "base/cleanup.h"
#include "base/file.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

/* A shell's `fg` sends no signal to a job that is running, so it can only be noticed by looking. */
#define BACKGROUND_CHECK_MSEC 200

bool terminal_is_ours(int fd)
{
    pid_t group = tcgetpgrp(fd);

    /* With a terminal that does not control us, there is no background to be in. */
    return group < 0 || group == getpgrp();
}

void terminal_resize(const struct terminal *terminal)
{
    struct winsize size;

    if (terminal->master_fd >= 0 && ioctl(terminal->output_fd, TIOCGWINSZ, &size) == 0)
        ioctl(terminal->master_fd, TIOCSWINSZ, &size);
}

int terminal_open(struct terminal *terminal, int stdio[3], struct allot_error *err)
{
    struct stat output;

    /* In a pipeline the terminal is shared, and reading it for the job would take the keys from a pager. */
    if (!isatty(STDIN_FILENO) || fstat(STDOUT_FILENO, &output) < 0 || S_ISFIFO(output.st_mode) ||
        S_ISSOCK(output.st_mode))
        return 0;
    terminal->output_fd = isatty(STDOUT_FILENO) ? STDOUT_FILENO : STDIN_FILENO;

    if (terminal->master_fd < 0) {
        auto_close int master_fd = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
        if (master_fd < 0 || unlockpt(master_fd) < 0 ||
            (terminal->slave_fd = ioctl(master_fd, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0)
            return error_set(err, errno, "cannot open a terminal for the job");
        terminal->master_fd = take_fd(&master_fd);

        /* From the background we would see the modes of the shell's line editor. */
        struct termios modes;
        if (terminal_is_ours(STDIN_FILENO) && tcgetattr(STDIN_FILENO, &modes) == 0)
            tcsetattr(terminal->slave_fd, TCSANOW, &modes);
        terminal_resize(terminal);
    }
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (isatty(fd))
            stdio[fd] = terminal->slave_fd;
    return 1;
}

void terminal_restore(struct terminal *terminal)
{
    if (terminal->is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &terminal->original);
    terminal->is_raw = false;
}

static void keep_input(struct terminal *terminal, ssize_t size)
{
    if (size <= 0)
        return;
    if (memchr(terminal->input + terminal->input_size, terminal->original.c_cc[VINTR], (size_t)size))
        terminal->saw_interrupt = true;
    terminal->input_size += (size_t)size;
}

static ssize_t read_input(struct terminal *terminal)
{
    ssize_t size = read(STDIN_FILENO, terminal->input + terminal->input_size,
                        sizeof terminal->input - terminal->input_size);

    keep_input(terminal, size);
    return size;
}

/* A Ctrl-D typed while the job waited would be lost by the change of mode, so lines are collected first. */
static void collect_type_ahead(struct terminal *terminal)
{
    struct pollfd source = {STDIN_FILENO, POLLIN};

    while (terminal->original.c_lflag & ICANON && terminal->input_size < sizeof terminal->input - 1 &&
           poll(&source, 1, 0) == 1 && source.revents == POLLIN) {
        ssize_t size = read_input(terminal);
        if (size < 0)
            return;
        if (size == 0)
            terminal->input[terminal->input_size++] = (char)terminal->original.c_cc[VEOF];
    }
}

static void make_raw(struct terminal *terminal)
{
    if (tcgetattr(STDIN_FILENO, &terminal->original) < 0)
        return;

    struct termios raw = terminal->original;
    collect_type_ahead(terminal);
    cfmakeraw(&raw);
    terminal->is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
    terminal_resize(terminal);
}

int terminal_prepare(struct terminal *terminal, struct pollfd sources[TERMINAL_SOURCES])
{
    bool is_relaying = terminal->master_fd >= 0;

    if (is_relaying && !terminal->is_raw && terminal_is_ours(STDIN_FILENO))
        make_raw(terminal);

    bool wants_input =
        terminal->is_raw && !terminal->input_ended && terminal->input_size < sizeof terminal->input;
    sources[0] = (struct pollfd){wants_input ? STDIN_FILENO : -1, POLLIN};
    sources[1] = (struct pollfd){terminal->master_fd, terminal->input_size ? POLLIN | POLLOUT : POLLIN};
    return is_relaying && !terminal->is_raw ? BACKGROUND_CHECK_MSEC : -1;
}

static bool relay_output(const struct terminal *terminal)
{
    char output[16384];
    ssize_t size = read(terminal->master_fd, output, sizeof output);

    return size > 0 && fd_write_all(terminal->output_fd, output, (size_t)size) == 0;
}

void terminal_relay(struct terminal *terminal, const struct pollfd sources[TERMINAL_SOURCES])
{
    if (sources[0].revents) {
        ssize_t size = read_input(terminal);
        terminal->input_ended = size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
    }

    ssize_t taken =
        terminal->input_size ? write(terminal->master_fd, terminal->input, terminal->input_size) : 0;
    if (taken > 0) {
        terminal->input_size -= (size_t)taken;
        memmove(terminal->input, terminal->input + taken, terminal->input_size);
    }
    if (sources[1].revents & POLLIN)
        relay_output(terminal);
}

void terminal_close(struct terminal *terminal)
{
    while (terminal->master_fd >= 0 && relay_output(terminal))
        continue;
    terminal_restore(terminal);
    close_fd(&terminal->master_fd);
    close_fd(&terminal->slave_fd);
}
