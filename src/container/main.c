/*
 * allot-container: the main process of a job that has an image. As the job's user, it has the engine start
 * the container, has the daemon move that into the job's cgroup, and then stands in for the command. From
 * there on the container is filtered, limited, ended and waited for like any other part of the job.
 *
 * Usage: allot-container ENGINE IMAGE [--option=OPTION]... -- COMMAND...
 */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/scratch.h"
#include "base/socket.h"
#include "base/text.h"
#include "client/client.h"
#include "container/engine.h"
#include "container/gate.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define OPTION_FLAG "--option="
#define NO_STATUS (-1)
#define TRIES_BEFORE_NOTICE 200

struct run {
    struct container container;
    struct allot_client *client;
    char *folder; /* until the gate has connected */
    int signal_fd, listener_fd, gate_fd;
    pid_t engine; /* 0 once it has ended */
    int status;   /* as wait(2) gives it */
};

static int read_arguments(char **argv, struct container *container, struct allot_error *err)
{
    container->job_id = strtoull(getenv("ALLOT_JOB_ID") ?: "", nullptr, 10);
    if (!container->job_id || !argv[1] || !argv[2])
        return error_say(err, EINVAL, "this program is only for 'allot run --image'");

    container->engine = argv[1];
    container->image = argv[2];
    for (argv += 3; *argv && strncmp(*argv, OPTION_FLAG, strlen(OPTION_FLAG)) == 0; argv++)
        strings_add(&container->options, *argv + strlen(OPTION_FLAG));
    container->command = argv + 1;
    return *argv && argv[1] ? 0 : error_say(err, EINVAL, "the job has no command");
}

/* A job outlasts any outage of the daemon, even one that begins as it starts. */
static int connect_to_daemon(struct run *run, struct allot_error *err)
{
    int r;

    for (unsigned n_tries = 0; (r = allot_connect(nullptr, &run->client, err)) == -ECONNREFUSED; n_tries++) {
        if (n_tries == TRIES_BEFORE_NOTICE)
            log_line("the container waits, since %s", err->message);
        poll(nullptr, 0, RECONNECT_PAUSE_MSEC);
    }
    return r;
}

static int ask_for_spec(struct run *run, bool without_cdi, json_t **ret_reply, struct allot_error *err)
{
    return client_call(
        run->client, "GetRuntimeSpec",
        json_pack("{s:I, s:b}", "job", (json_int_t)run->container.job_id, "without_cdi", without_cdi),
        CALL_LASTING, ret_reply, err);
}

static int fetch_spec(struct run *run, json_t **ret_spec, struct allot_error *err)
{
    auto_buffer struct buffer warnings = {};
    auto_json json_t *reply = nullptr;

    int r = ask_for_spec(run, false, &reply, err);
    if (r == 0 && json_array_size(json_object_get(json_object_get(reply, "spec"), "cdi_devices")) > 0 &&
        !engine_knows_cdi(run->container.engine)) {
        json_decref(take_pointer(&reply));
        r = ask_for_spec(run, true, &reply, err);
    }
    if (r < 0)
        return r;

    *ret_spec = json_incref(json_object_get(reply, "spec"));
    json_to_strings(json_object_get(*ret_spec, "warnings"), &warnings);
    STRINGS_FOREACH(warning, &warnings)
        log_line("%s", warning);
    return 0;
}

static int catch_signals(struct run *run, struct allot_error *err)
{
    static const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,  SIGUSR1,
                                  SIGUSR2, SIGTSTP, SIGCONT, SIGWINCH, SIGCHLD};
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < ELEMENTS(numbers); i++)
        sigaddset(&set, numbers[i]);
    sigprocmask(SIG_BLOCK, &set, nullptr);
    run->signal_fd = signalfd(-1, &set, SFD_CLOEXEC);
    return run->signal_fd < 0 ? error_set(err, errno, "cannot pass signals on to the container") : 0;
}

static int listen_for_gate(struct run *run, struct allot_error *err)
{
    int r = scratch_create(&run->folder, err);
    if (r < 0)
        return r;

    run->container.socket_path = must_format("%s/gate", run->folder);
    mode_t mask = umask(0177);
    run->listener_fd = socket_listen(run->container.socket_path, SOCK_SEQPACKET);
    umask(mask);
    return run->listener_fd < 0 ? error_set(err, run->listener_fd, "cannot listen in %s", run->folder) : 0;
}

static int send_start(const struct run *run, struct allot_error *err)
{
    struct gate_start start = {.umask = umask(0)};
    auto_buffer struct buffer words = {};
    auto_close int fd = memfd_create("allot-command", MFD_CLOEXEC);

    umask(start.umask);
    sched_getaffinity(0, sizeof start.cpus, &start.cpus);
    for (char **word = run->container.command; *word; word++)
        strings_add(&words, *word);

    ssize_t r = fd < 0 ? -errno : fd_write_all(fd, words.data, words.size);
    if (r == 0 && lseek(fd, 0, SEEK_SET) == 0)
        r = socket_send(run->gate_fd, &start, sizeof start,
                        (int[GATE_FDS]){STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, fd}, GATE_FDS, 0);
    return r < 0 ? error_set(err, (int)r, "cannot give the container its command") : 0;
}

static int admit_gate(struct run *run, struct allot_error *err)
{
    struct ucred gate;

    run->gate_fd = accept4(run->listener_fd, nullptr, nullptr, SOCK_CLOEXEC);
    if (run->gate_fd < 0 ||
        getsockopt(run->gate_fd, SOL_SOCKET, SO_PEERCRED, &gate, &(socklen_t){sizeof gate}) < 0)
        return error_set(err, errno, "cannot hear from the container");
    close_fd(&run->listener_fd);
    scratch_remove(&run->folder);

    int r = client_call(run->client, "AddContainer",
                        json_pack("{s:I, s:i}", "id", (json_int_t)run->container.job_id, "pid", gate.pid),
                        CALL_LASTING, nullptr, err);
    allot_disconnect(take_pointer(&run->client));
    return r < 0 ? r : send_start(run, err);
}

/* Returns 0 for SIGCHLD, and reaps the engine. */
static int next_signal(struct run *run)
{
    struct signalfd_siginfo info;

    if (read(run->signal_fd, &info, sizeof info) == sizeof info && info.ssi_signo != SIGCHLD)
        return (int)info.ssi_signo;
    if (run->engine > 0 && waitpid(run->engine, nullptr, WNOHANG) == run->engine)
        run->engine = 0;
    return 0;
}

/* Pulling an image can take long, so a signal that would end the command ends that. */
static int await_gate(struct run *run, struct allot_error *err)
{
    while (run->engine > 0) {
        struct pollfd sources[] = {{run->signal_fd, POLLIN}, {run->listener_fd, POLLIN}};

        poll(sources, ELEMENTS(sources), -1);
        int number = sources[0].revents ? next_signal(run) : 0;
        if (number && number != SIGTSTP && number != SIGCONT && number != SIGWINCH) {
            run->status = number;
            return 0;
        }
        if (sources[1].revents && !sources[0].revents)
            return admit_gate(run, err);
    }
    return error_say(err, EIO, "%s could not start a container from %s", basename(run->container.engine),
                     run->container.image);
}

static void take_default_action(int number)
{
    sigset_t set, former;

    sigemptyset(&set);
    sigaddset(&set, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &set, &former);
    sigprocmask(SIG_SETMASK, &former, nullptr);
}

static void stand_in(struct run *run)
{
    for (;;) {
        struct pollfd sources[] = {{run->signal_fd, POLLIN}, {run->gate_fd, POLLIN}};

        poll(sources, ELEMENTS(sources), -1);
        if (sources[1].revents)
            break;

        int number = sources[0].revents ? next_signal(run) : 0;
        if (number)
            socket_send(run->gate_fd, &number, sizeof number, nullptr, 0, 0);
        if (number == SIGTSTP)
            take_default_action(SIGTSTP);
    }

    /* A signal that the gate left unread makes the first read fail. Only KILL ends it without a word. */
    ssize_t size = read(run->gate_fd, &run->status, sizeof run->status);
    if (size < 0)
        size = read(run->gate_fd, &run->status, sizeof run->status);
    if (size != sizeof run->status)
        run->status = SIGKILL;
}

/* It is removing the container. */
static void await_engine(struct run *run)
{
    while (run->engine > 0 && next_signal(run) != SIGTERM)
        continue;
}

static int run_container(struct run *run, struct allot_error *err)
{
    auto_json json_t *spec = nullptr;

    int r = connect_to_daemon(run, err);
    if (r == 0)
        r = fetch_spec(run, &spec, err);
    if (r == 0)
        r = catch_signals(run, err);
    if (r == 0)
        r = listen_for_gate(run, err);
    if (r == 0)
        r = engine_start(&run->container, spec, &run->engine, err);
    if (r == 0)
        r = await_gate(run, err);
    if (r == 0 && run->status == NO_STATUS)
        stand_in(run);

    if (run->gate_fd >= 0) {
        close_fd(&run->gate_fd);
        await_engine(run);
    }
    return r;
}

int main(int argc, char **argv)
{
    struct run run = {.signal_fd = -1, .listener_fd = -1, .gate_fd = -1, .status = NO_STATUS};
    struct allot_error err;

    program_invocation_short_name = "allot";
    int r = read_arguments(argv, &run.container, &err);
    if (r == 0)
        r = run_container(&run, &err);
    if (r < 0)
        log_line("%s", err.message);

    scratch_remove(&run.folder);
    free(run.container.socket_path);
    buffer_clear(&run.container.options);
    allot_disconnect(run.client);
    if (r < 0)
        return ALLOT_EXIT_FAILURE;
    if (WIFEXITED(run.status))
        return WEXITSTATUS(run.status);

    /* So that the job's reason names the signal. A core of ours would tell nobody anything. */
    prctl(PR_SET_DUMPABLE, 0);
    take_default_action(WTERMSIG(run.status));
    return 128 + WTERMSIG(run.status);
}
