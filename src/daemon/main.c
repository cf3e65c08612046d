/* allotd: its flags, and the order in which it starts and stops. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/linger.h"
#include "base/places.h"
#include "base/spawn.h"
#include "base/text.h"
#include "daemon/check.h"
#include "daemon/chores.h"
#include "daemon/confine.h"
#include "daemon/history.h"
#include "daemon/hotplug.h"
#include "daemon/idle.h"
#include "daemon/instance.h"
#include "daemon/inventory.h"
#include "daemon/jobs.h"
#include "daemon/launch.h"
#include "daemon/loads.h"
#include "daemon/logins.h"
#include "daemon/lookout.h"
#include "daemon/manager.h"
#include "daemon/methods.h"
#include "daemon/numa.h"
#include "daemon/programming.h"
#include "daemon/queues.h"
#include "daemon/recovery.h"
#include "daemon/retention.h"
#include "daemon/server.h"
#include "daemon/shims.h"
#include "daemon/turn.h"
#include "daemon/watchers.h"
#include "loop/events.h"
#include "plugins/plugin.h"

#include <getopt.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sysexits.h>

#define EXIT_USAGE 2

static const char usage[] =
    "Usage: allotd [--config FILE] [--state DIR] [--socket PATH] [--private]\n"
    "       allotd --check [--config FILE]\n"
    "       allotd --teardown [--force] [--state DIR]\n"
    "\n"
    "Shares this machine's devices between jobs. Runs in the foreground; jobs outlive it.\n"
    "\n"
    "  --config FILE  Settings (root: /etc/allot/config.yaml; with none, every device found)\n"
    "  --state DIR    Jobs and their logs (root: /var/lib/allot)\n"
    "  --socket PATH  Where to listen (root: /run/allot/allot.sock)\n"
    "  --private      Serve only this user, from ~/.config/allot and ~/.local/state/allot\n"
    "  --check        Validate the config and exit\n"
    "  --teardown     Remove the instance's cgroups and filters, once its daemon has stopped\n"
    "  --force        With --teardown, kill the jobs that are running\n"
    "  --version      Print the version\n";

struct options {
    const char *config, *state, *socket;
    int is_private, check, teardown, force;
    struct places defaults;
};

/* Returns an exit status, or -1 to go on. */
static int parse_options(int argc, char **argv, struct options *options)
{
    const struct option flags[] = {
        {"config", required_argument, NULL, 'c'},   {"state", required_argument, NULL, 'd'},
        {"socket", required_argument, NULL, 's'},   {"private", no_argument, &options->is_private, 1},
        {"check", no_argument, &options->check, 1}, {"teardown", no_argument, &options->teardown, 1},
        {"force", no_argument, &options->force, 1}, {"version", no_argument, NULL, 'V'},
        {"help", no_argument, NULL, 'h'},           {0},
    };

    for (int flag; (flag = getopt_long(argc, argv, "h", flags, NULL)) != -1;) {
        if (flag == 'h' || flag == 'V') {
            fputs(flag == 'h' ? usage : "allotd " ALLOT_VERSION "\n", stdout);
            return EXIT_SUCCESS;
        }
        if (flag == '?')
            return EXIT_USAGE;
        if (flag != 0)
            *(flag == 'c' ? &options->config : flag == 'd' ? &options->state : &options->socket) = optarg;
    }
    if (optind < argc)
        log_line("unexpected argument '%s'; see 'allotd --help'", argv[optind]);
    else if ((options->force && !options->teardown) || (options->check && options->teardown))
        log_line("--force goes only with --teardown, and that not with --check");
    else
        return -1;
    return EXIT_USAGE;
}

static int fill_defaults(struct options *options, struct allot_error *err)
{
    struct places *places = &options->defaults;
    bool needs_state = !options->check && !options->state;
    bool needs_socket = !options->check && !options->teardown && !options->socket;

    if (instance_serves_all_users(options->is_private))
        places_of_system(places);
    else if (places_of_user(places, err) < 0)
        return needs_state || needs_socket ? -EINVAL : 0;

    if (!options->config && (options->check || access(places->config, F_OK) == 0 || errno != ENOENT))
        options->config = places->config;
    options->state = options->state ?: places->state;
    options->socket = options->socket ?: places->socket;
    return 0;
}

static int on_stop_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata)
{
    ((struct daemon *)userdata)->stopping = true;
    return 0;
}

static int prepare_process(struct daemon *daemon, bool serves, struct allot_error *err)
{
    struct rlimit files;
    sigset_t stop_signals;

    umask(0022);
    /* A private daemon is started by whatever command came first, and must not keep that one's `taskset`. */
    if (daemon->is_private) {
        cpu_set_t all;

        memset(&all, 0xFF, sizeof all);
        sched_setaffinity(0, sizeof all, &all);
    }
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);

    /* Children are followed by socket or pidfd, so the kernel may reap them. */
    signal(SIGCHLD, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    linger_init();

    int r = sd_event_new(&daemon->event);
    sigemptyset(&stop_signals);
    for (const int *number = (const int[]){SIGTERM, SIGINT, SIGHUP, 0}; serves && r >= 0 && *number;
         number++) {
        sigaddset(&stop_signals, *number);
        sigprocmask(SIG_BLOCK, &stop_signals, NULL);
        r = sd_event_add_signal(daemon->event, NULL, *number, on_stop_signal, daemon);
    }
    return r < 0 ? error_set(err, r, "cannot set up the event loop") : 0;
}

static int serve(struct daemon *daemon, const struct options *options, struct allot_error *err)
{
    int r = instance_open(daemon, options->state, err);
    if (r == 0)
        r = server_listen(daemon, options->socket, err);
    if (r == 0 && chdir("/") < 0)
        r = error_set(err, errno, "cannot enter /");
    if (r == 0)
        r = shims_init(daemon, err);
    if (r == 0)
        r = instance_isolate(daemon, err);
    if (r == 0)
        r = inventory_load(daemon, err);
    if (r == 0)
        queues_rebuild(daemon);
    if (r == 0)
        r = inventory_start_plugins(daemon, err);
    if (r == 0)
        r = recovery_run(daemon, err);
    if (r == 0)
        r = history_start(daemon, err);
    if (r < 0)
        return r;

    logins_start(daemon);
    hotplug_listen(daemon);
    idle_apply_config(daemon);
    numa_load(daemon);
    auto_free char *notice = confine_notice(daemon, NULL);
    auto_free char *status =
        must_format("serving %s; %s", options->socket, notice ?: "isolation is enforced");
    log_line("%s", status);
    manager_set_status(status);
    return manager_start_watchdog(daemon->event, err) ?: turn_loop(daemon, err);
}

/* Links are left as they are, since an admin may repoint one and reload. */
static char *absolute_path(const char *path)
{
    auto_free char *directory = path[0] && path[0] != '/' ? get_current_dir_name() : NULL;

    return directory ? must_format("%s/%s", directory, path) : path[0] == '/' ? must(strdup(path)) : NULL;
}

static int run(struct daemon *daemon, struct options *options, struct allot_error *err)
{
    int r = fill_defaults(options, err);
    if (r == 0)
        r = prepare_process(daemon, !options->check && !options->teardown, err);
    if (r == 0 && options->teardown)
        return instance_teardown(daemon, options->state, options->force, err);
    if (r == 0)
        r = installed_path(PLUGIN_DIRECTORY, daemon->plugin_directory, err);
    if (r == 0)
        r = config_load(daemon->config, options->config, daemon->plugin_directory, err);
    if (r < 0)
        return r;

    STRINGS_FOREACH(note, &daemon->config->notes)
        log_line("%s", note);
    daemon->config_path = absolute_path(options->config ?: options->defaults.config);
    if (!options->check)
        return serve(daemon, options, err);

    r = check_plugins(daemon, err);
    if (r == 0)
        printf("%s is valid\n", options->config ?: "the default config");
    return r;
}

/* Nothing more is saved: to stop is to crash tidily, and the next start recovers in the one way that it
 * always does. */
static void daemon_free(struct daemon *daemon)
{
    daemon->stopping = true;
    server_done(daemon);
    chores_abandon(daemon);
    for (size_t i = 0; i < daemon->n_plugins; i++)
        plugin_free(daemon->plugins[i]);
    DAEMON_FOREACH_JOB(live, daemon)
        if (live->was_staged && !live->job.started_usec) {
            launch_unstage(live);
            job_cgroup_remove_unstarted(&daemon->tree, live->job.id);
        }
    DAEMON_FOREACH_JOB(live, daemon)
        programming_forget(live);
    shims_done(daemon);
    while (daemon->jobs)
        jobs_forget(daemon->jobs);
    loads_done(&daemon->server);
    history_done(daemon);
    retention_done(daemon);
    watchers_done(daemon);
    scheduler_free(daemon->scheduler);
    buffer_clear(&daemon->pool_line);
    buffer_clear(&daemon->retried_tokens);
    logins_done(daemon);
    instance_close(daemon);
    machine_done(&daemon->machine);
    numa_done(daemon);
    source_clear(&daemon->hotplug);
    lookout_done(daemon);
    source_clear(&daemon->idle_timer);
    if (daemon->config != daemon->first_config)
        config_free(daemon->config);
    config_free(daemon->first_config);
    free(daemon->config_path);
    source_clear(&daemon->reclaim_timer);
    source_clear(&daemon->booking_timer);
    buffer_clear(&daemon->bookings);
    buffer_clear(&daemon->endings);
    source_clear(&daemon->retry_timer);
    methods_abandon_reload(daemon);
    buffer_clear(&daemon->managed_nodes);
    free(daemon->stall);
    source_clear(&daemon->stall_timer);
    source_clear(&daemon->save_timer);
    sd_event_unref(daemon->event);
    free(daemon);
}

int main(int argc, char **argv)
{
    struct options options = {0};
    struct allot_error err;

    fill_standard_fds();
    manager_detect_journal();
    int status = parse_options(argc, argv, &options);
    if (status >= 0)
        return status;

    struct daemon *daemon = must_calloc(1, sizeof *daemon);
    daemon->config = daemon->first_config = must_calloc(1, sizeof *daemon->config);
    daemon->is_private = options.is_private;
    daemon->lock_fd = daemon->logs.fd = -1;
    daemon->tree = (struct tree)TREE_INIT;

    int r = run(daemon, &options, &err);
    if (r < 0) {
        log_failure(err.message);
        manager_set_status(err.message);
    }
    daemon_free(daemon);
    /* LeakSanitizer waits for a child of its own as we exit. */
    signal(SIGCHLD, SIG_DFL);
    if (r == -ETIMEDOUT)
        return EX_TEMPFAIL;
    return r == -EALREADY ? EXIT_ALREADY_RUNNING : r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
