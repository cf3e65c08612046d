/* allot-gate: a container's first process. It is static, so that it runs in any image. See gate.h. */
#include "container/gate.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/socket.h"
#include "base/text.h"

#include <allot/allot.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* As for any job, what the command leaves behind gets a moment to finish. */
#define LEFTOVER_TERM_USEC (200 * USEC_PER_MSEC)
#define LEFTOVER_KILL_USEC (2 * USEC_PER_SEC)

struct gate {
    int link_fd;
    pid_t command; /* 0 once it has ended */
    int status;
    bool is_told_to_end; /* then the job's grace says how long its processes have */
    uint64_t term_at_usec, kill_at_usec;
};

[[noreturn]] static void give_up(int status, const char *subject, const char *problem)
{
    auto_buffer struct buffer printable = {};

    text_append_printable(&printable, subject);
    dprintf(STDERR_FILENO, "allot: %s: %s\n", buffer_text(&printable), problem);
    _exit(status);
}

[[noreturn]] static void become_command(const struct gate_start *start, const int fds[GATE_FDS])
{
    struct buffer words = {};
    sigset_t none;

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(fds[fd], fd) < 0)
            give_up(ALLOT_EXIT_FAILURE, "cannot set up the job's input and output", strerror(errno));
    if (fd_read_all(fds[GATE_FDS - 1], SIZE_MAX, &words) < 0 || words.size == 0)
        give_up(ALLOT_EXIT_FAILURE, "cannot read the job's command", strerror(errno));
    setpgid(0, 0);
    umask(start->umask);
    sched_setaffinity(0, sizeof start->cpus, &start->cpus);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);

    char **argv = strings_array(&words);
    execvp(argv[0], argv);
    if (errno == ENOENT)
        give_up(ALLOT_EXIT_NOT_FOUND, argv[0], "not found in the image");
    give_up(ALLOT_EXIT_NOT_EXECUTABLE, argv[0], strerror(errno));
}

static void obey(struct gate *gate)
{
    int number;

    if (read(gate->link_fd, &number, sizeof number) != sizeof number)
        _exit(ALLOT_EXIT_FAILURE);
    if (number == SIGTERM) {
        gate->is_told_to_end = true;
        kill(-1, SIGTERM);
        kill(-1, SIGCONT);
    } else if (gate->command > 0) {
        kill(-gate->command, number);
    }
}

/* Returns whether any is left. */
static bool reap_children(struct gate *gate)
{
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0)
        if (pid == gate->command) {
            gate->command = 0;
            gate->status = status;
            gate->term_at_usec = steady_usec() + LEFTOVER_TERM_USEC;
            gate->kill_at_usec = steady_usec() + LEFTOVER_KILL_USEC;
        }
    return pid == 0;
}

static void supervise(struct gate *gate, int children_fd)
{
    while (reap_children(gate) && (gate->is_told_to_end || steady_usec() < gate->kill_at_usec)) {
        struct pollfd sources[] = {{gate->link_fd, POLLIN}, {children_fd, POLLIN}};
        struct signalfd_siginfo unused;

        if (!gate->is_told_to_end && steady_usec() >= gate->term_at_usec) {
            kill(-1, SIGTERM);
            gate->term_at_usec = gate->kill_at_usec;
        }
        poll(sources, ELEMENTS(sources), gate->is_told_to_end ? -1 : poll_timeout(gate->term_at_usec));
        if (sources[0].revents)
            obey(gate);
        if (sources[1].revents && read(children_fd, &unused, sizeof unused) < 0)
            give_up(ALLOT_EXIT_FAILURE, "cannot watch the container's processes", strerror(errno));
    }
}

int main(void)
{
    struct gate gate = {.term_at_usec = USEC_NEVER, .kill_at_usec = USEC_NEVER};
    struct gate_start start;
    int fds[GATE_FDS];
    sigset_t children;

    /* Otherwise our end would not be the container's, and signalling every process would reach outside it. */
    if (getpid() != 1)
        give_up(ALLOT_EXIT_FAILURE, "the container",
                "it needs a process namespace of its own, and no --init");
    gate.link_fd = socket_connect(GATE_SOCKET_PATH, SOCK_SEQPACKET);
    if (gate.link_fd < 0)
        give_up(ALLOT_EXIT_FAILURE, "the container cannot reach its job", strerror(-gate.link_fd));
    if (socket_receive(gate.link_fd, &start, sizeof start, fds, GATE_FDS, 0) != sizeof start)
        return ALLOT_EXIT_FAILURE;

    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, nullptr);
    int children_fd = signalfd(-1, &children, SFD_CLOEXEC);
    gate.command = children_fd < 0 ? -1 : fork();
    if (gate.command < 0)
        give_up(ALLOT_EXIT_FAILURE, "cannot start the job's process", strerror(errno));
    if (gate.command == 0)
        become_command(&start, fds);

    setpgid(gate.command, gate.command);
    close_fds(fds, GATE_FDS);
    supervise(&gate, children_fd);
    socket_send(gate.link_fd, &gate.status, sizeof gate.status, nullptr, 0, 0);
    return EXIT_SUCCESS;
}
