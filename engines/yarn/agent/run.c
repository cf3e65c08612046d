/* Containers and localizers, each as a foreground job of the pool. */
#include "agent/notes.h"
#include "agent/paths.h"
#include "agent/workspace.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/socket.h"
#include "client/foreground.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>

/* As long as YARN itself waits for a device that is being released. */
#define WAIT_TIMEOUT_USEC (120 * USEC_PER_SEC)
#define ABANDONMENT_CHECK_MSEC 200
#define CONTAINER_UMASK 027

struct run {
    struct foreground foreground; /* first, so that a hook can find the rest */
    struct agent *agent;
    int watched_fd; /* a container's socket for signals, or the channel of a localizer's caller */
    int run_directory_fd;
    char *socket_name;
    ino_t socket_inode;
    int setup_error; /* that made us kill it */
    bool is_abandoned;
};

static void run_done(struct run *run)
{
    struct stat status;

    /* By now the pid, and so the name, may be another container's. */
    if (run->socket_name && fstatat(run->run_directory_fd, run->socket_name, &status, 0) == 0 &&
        status.st_ino == run->socket_inode)
        unlinkat(run->run_directory_fd, run->socket_name, 0);
    free(run->socket_name);
    close_fd(&run->watched_fd);
    close_fd(&run->run_directory_fd);
}

static int listen_for_signals(struct run *run, pid_t pid)
{
    struct stat status;

    run->run_directory_fd = open_run_directory(run->agent);
    if (run->run_directory_fd < 0)
        return run->run_directory_fd;

    run->socket_name = must_format("%d.sock", pid);
    auto_free char *path = must_format("/proc/self/fd/%d/%s", run->run_directory_fd, run->socket_name);
    run->watched_fd = socket_listen(path, SOCK_SEQPACKET | SOCK_NONBLOCK);
    if (run->watched_fd < 0)
        return run->watched_fd;
    if (chown(path, run->agent->manager.uid, 0) < 0 || stat(path, &status) < 0)
        return -errno;
    run->socket_inode = status.st_ino;
    return 0;
}

/* With no pid file the NodeManager could never stop it; and one whose folder has gone has been given up. */
static void on_container_started(struct foreground *foreground, pid_t pid)
{
    struct run *run = (struct run *)foreground;

    run->setup_error = listen_for_signals(run, pid) ?: workspace_report(run->agent, "", pid);
    if (run->setup_error)
        foreground_signal(foreground, SIGKILL);
}

static void forward_signal(const struct run *run)
{
    auto_close int fd = accept4(run->watched_fd, NULL, NULL, SOCK_CLOEXEC);
    uint8_t number;

    if (fd < 0 || read(fd, &number, 1) != 1)
        return;
    if (number > 0)
        foreground_signal(&run->foreground, number);
    socket_send(fd, &number, 1, NULL, 0, MSG_DONTWAIT);
}

static void poll_also(struct foreground *foreground, struct pollfd sources[FOREGROUND_SOURCES],
                      int timeout_msec)
{
    struct run *run = (struct run *)foreground;
    struct pollfd all[] = {sources[0], sources[1], {run->watched_fd, POLLIN}};
    bool is_waiting = run->agent->call.kind == CALL_LAUNCH && !foreground->has_started;

    if (is_waiting && workspace_is_abandoned(run->agent)) {
        /* foreground_run then finds its lifeline at an end, and hangs up, which cancels the job. */
        run->is_abandoned = true;
        shutdown(foreground->lifeline_fd, SHUT_RD);
    }
    poll(all, ELEMENTS(all), is_waiting && timeout_msec < 0 ? ABANDONMENT_CHECK_MSEC : timeout_msec);
    memcpy(sources, all, FOREGROUND_SOURCES * sizeof *sources);
    if (all[FOREGROUND_SOURCES].revents && run->agent->call.kind == CALL_LAUNCH)
        forward_signal(run);
    else if (all[FOREGROUND_SOURCES].revents)
        /* Its caller has gone, and our going cancels it. */
        _exit(EXIT_FAILURE);
}

static int on_localizer_starting(struct foreground *foreground, int stdio[3], struct allot_error *err)
{
    int output_fd = ((struct run *)foreground)->agent->channel.received_fd;

    if (output_fd >= 0)
        stdio[STDOUT_FILENO] = stdio[STDERR_FILENO] = output_fd;
    return 0;
}

static json_t *view_user(const struct account *user)
{
    json_t *groups = json_array();

    VECTOR_FOREACH(const gid_t, group, &user->groups)
        json_array_append_new(groups, json_integer(*group));
    return json_pack("{s:I, s:I, s:o}", "uid", (json_int_t)user->uid, "gid", (json_int_t)user->gid, "groups",
                     groups);
}

static int status_of(struct agent *agent, const struct allot_job *job)
{
    int status = job->exit_status;

    if (status == YARN_BAD_PERMISSIONS || status == YARN_BAD_CONFIG)
        return refuse(agent->err, EXIT_FAILURE,
                      "it exited with %d, which is passed on as 1 because YARN would stop using this node",
                      status);
    return refuse(agent->err, status, "%s", job->reason);
}

/* `failure` is the status if it cannot be run at all. */
static int run_job(struct run *run, struct allot_request *request, const char *directory,
                   const struct note *note, int failure)
{
    struct agent *agent = run->agent;
    auto_client struct allot_client *client = NULL;
    struct allot_job *job;

    /* The directory goes by way of these because liballot would resolve it, here, as root. */
    auto_json json_t *extras =
        must(json_pack("{s:{s:s, s:o, s:o, s:o}, s:{s:o}}", "request", "pool", YARN_POOL, "user",
                       view_user(&agent->user), "devices", json_from_strings(&note->devices), "deny",
                       json_from_strings(&note->denied), "command", "directory", json_bytes(directory)));
    request->directory = "/";
    request->wait_timeout_usec = WAIT_TIMEOUT_USEC;

    act_as(NULL);
    account_take_limits(agent);
    int r = account_take_restrictions(agent);
    if (r < 0)
        return fail(agent->err, failure, r, "cannot give up the privileges that the NodeManager lacks");
    umask(CONTAINER_UMASK);
    if (connect_patiently(agent->socket_path, &client, agent->err) < 0)
        return failure;
    run->foreground.client = client;
    run->foreground.extras = extras;
    if (foreground_run(&run->foreground, request, &job, agent->err) < 0)
        return run->is_abandoned ? refuse(agent->err, YARN_TERMINATED, "it was killed before it could start")
                                 : failure;

    int status = run->setup_error ? fail(agent->err, YARN_NO_PID_FILE, run->setup_error,
                                         "cannot tell the NodeManager its pid in %s", agent->call.pid_file)
                                  : status_of(agent, job);
    allot_job_free(job);
    return status;
}

int run_localizer(struct agent *agent)
{
    auto_free char *directory = NULL, *name = must_format("localizer of %.100s", agent->call.container);
    auto_buffer struct buffer environment = {0};

    int status = workspace_check(agent) ?: workspace_prepare_localizer(agent, &directory);
    if (status != 0)
        return status;

    json_to_strings(json_object_get(agent->order, "environment"), &environment);
    auto_free char **envp = strings_array(&environment);
    struct allot_request request = ALLOT_REQUEST_INIT;
    request.name = name;
    request.argv = agent->call.command;
    request.envp = envp;

    struct run run = {
        {.hooks = {.on_starting = on_localizer_starting, .poll = poll_also}}, agent, CHANNEL_FD};
    return run_job(&run, &request, directory, &(struct note){0}, YARN_CANNOT_SET_UP_USER);
}

static int run_script(struct run *run, const char *directory, const struct note *note)
{
    const struct agent *agent = run->agent;
    uint64_t vcores = json_number_at(agent->order, "vcores");
    auto_free char *script = must_format("%s/" WORKSPACE_SCRIPT, directory),
                   *size = must_format("memory=%" PRIu64 ",vcores=%" PRIu64,
                                       json_number_at(agent->order, "memory_mib"), vcores);
    struct allot_request request = ALLOT_REQUEST_INIT;

    request.name = agent->call.container;
    request.resources = size;
    request.argv = (char *[]){script, NULL};
    request.envp = (char *[]){NULL};
    return run_job(run, &request, directory, note, YARN_CANNOT_RUN);
}

/* It goes on if the executor dies, so that even a NodeManager which is stopped with all its processes finds
 * its containers again. They count as alive until the exit code is written, which is what it reads next. */
int run_container(struct agent *agent)
{
    __attribute__((cleanup(run_done))) struct run run = {
        {.hooks = {.poll = poll_also, .on_started = on_container_started}}, agent, -1, -1};
    auto_note struct note note = {.fd = -1};
    auto_free char *directory = NULL;

    int status = notes_claim(agent, &note);
    if (status != 0)
        return status;

    status = workspace_prepare_container(agent, &directory) ?: run_script(&run, directory, &note);
    notes_drop_claimed(agent, &note);
    workspace_report(agent, ".exitcode", status);
    return status;
}
