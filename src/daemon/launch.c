#include "daemon/launch.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/socket.h"
#include "daemon/confine.h"
#include "daemon/jobs.h"
#include "daemon/shares.h"
#include "daemon/supervise.h"
#include "model/bitstream.h"
#include "model/credentials.h"
#include "plugins/plugin.h"

#include <inttypes.h>
#include <sys/mman.h>

/* What is kept between handing a job to its shim and knowing its devices. */
struct staging {
    int launch_fd;
    int cgroup_fd;
    struct buffer environment;
};

void launch_node_paths(const struct machine *machine, const struct job *job, struct buffer *paths)
{
    STRINGS_FOREACH(id, &job->devices) {
        const struct device *device = machine_device(machine, id);

        if (!device)
            continue;
        STRINGS_FOREACH(path, &device->paths)
            if (!strings_contain(paths, path))
                strings_add(paths, path);
    }
}

static void add_list_variable(struct buffer *settings, const char *name, const struct buffer *items)
{
    buffer_printf(settings, "%s=", name);
    strings_join(items, ",", settings);
    buffer_append(settings, "", 1);
}

/* One that does not apply is removed, since the submitter may be a job itself. */
static void add_number_variable(struct buffer *settings, const char *name, bool applies, uint64_t value)
{
    if (applies)
        buffer_printf(settings, "%s=%" PRIu64 "%c", name, value, '\0');
    else
        strings_add(settings, name);
}

static void add_share_variables(struct buffer *settings, const struct machine *machine, const struct job *job)
{
    uint64_t share = shares_of_job(machine, job), memory_mib = 0;

    STRINGS_FOREACH(id, &job->devices) {
        const struct device *device = share ? machine_device(machine, id) : NULL;

        if (device && device_share_of(device, job->id) == share)
            memory_mib = shares_memory_mib(device, share);
    }
    buffer_printf(settings, share ? "ALLOT_GPU_SHARE=%g" : "ALLOT_GPU_SHARE", (double)share / WHOLE_DEVICE);
    buffer_append(settings, "", 1);
    add_number_variable(settings, "ALLOT_GPU_MEMORY", memory_mib > 0, memory_mib);
}

static bool names_variable(const struct buffer *settings, const char *setting)
{
    size_t length = strcspn(setting, "=");

    STRINGS_FOREACH(other, settings)
        if (other[0] == setting[0] && strncmp(other, setting, length) == 0 && strchr("=", other[length]))
            return true;
    return false;
}

static void add_unless_named(struct buffer *settings, const struct buffer *more)
{
    STRINGS_FOREACH(setting, more)
        if (!names_variable(settings, setting))
            strings_add(settings, setting);
}

static bool holds_any_of(const struct machine *machine, const struct job *job, const struct plugin *plugin)
{
    STRINGS_FOREACH(id, &job->devices) {
        const struct device *device = machine_device(machine, id);

        if (device && strcmp(device->plugin, plugin->entry->key) == 0)
            return true;
    }
    return false;
}

void launch_device_variables(const struct daemon *daemon, const struct job *job, struct buffer *settings)
{
    auto_buffer struct buffer paths = {0};

    add_list_variable(settings, "ALLOT_DEVICES", &job->devices);
    launch_node_paths(&daemon->machine, job, &paths);
    add_list_variable(settings, "ALLOT_DEVICE_NODES", &paths);

    add_unless_named(settings, &job->runtime_env);
    for (size_t i = 0; i < daemon->n_plugins; i++)
        if (daemon->plugins[i]->state != PLUGIN_DORMANT &&
            !holds_any_of(&daemon->machine, job, daemon->plugins[i]))
            add_unless_named(settings, &daemon->plugins[i]->idle_env);
}

void launch_variables(const struct daemon *daemon, const struct job *job, struct buffer *settings)
{
    buffer_printf(settings, "ALLOT_JOB_ID=%" PRIu64 "%c", job->id, '\0');
    add_number_variable(settings, "ALLOT_PREEMPTIONS", job->preemptions > 0, job->preemptions);
    add_number_variable(settings, "ALLOT_ATTEMPTS", job->retries > 0, job->attempts);
    add_number_variable(settings, "ALLOT_ARRAY_ID", job->array_id > 0, job->array_id);
    add_number_variable(settings, "ALLOT_TASK_ID", job->array_id > 0, job->task_id);
    add_share_variables(settings, &daemon->machine, job);
    buffer_printf(settings, "ALLOT_BITSTREAM_SHA256%s%s%c", job->request.bitstream.size ? "=" : "",
                  bitstream_sha256(&job->request.bitstream) ?: "", '\0');
    launch_device_variables(daemon, job, settings);
}

static int write_environment(const struct live_job *live, const struct buffer *environment, int launch_fd)
{
    auto_buffer struct buffer settings = {0}, all = {0};

    launch_variables(live->daemon, &live->job, &settings);
    STRINGS_FOREACH(variable, environment)
        if (!names_variable(&settings, variable))
            strings_add(&all, variable);
    STRINGS_FOREACH(setting, &settings)
        if (strchr(setting, '='))
            strings_add(&all, setting);
    return fd_write_all(launch_fd, all.data, all.size);
}

/* In a memfd, because a command can be larger than any packet. */
static int write_parts(const struct job_command *command, uint64_t ret_sizes[LAUNCH_PARTS])
{
    auto_buffer struct buffer all = {0};
    const struct buffer parts[LAUNCH_PARTS] = {
        [LAUNCH_CREDENTIALS] = command->credentials,
        [LAUNCH_ARGV] = command->argv,
        [LAUNCH_DIRECTORY] = {command->directory, strlen(command->directory) + 1},
        [LAUNCH_OUTPUT] = {command->output, command->output ? strlen(command->output) + 1 : 0},
    };

    for (int i = 0; i < LAUNCH_PARTS; i++) {
        buffer_append(&all, parts[i].data, parts[i].size);
        ret_sizes[i] = parts[i].size;
    }

    auto_close int fd = memfd_create("allot-launch", MFD_CLOEXEC);
    int r = fd < 0 ? -errno : fd_write_all(fd, all.data, all.size);
    return r < 0 ? r : take_fd(&fd);
}

static int gather(struct live_job *live, const struct job_command *command, struct shim_order *order,
                  int fds[SHIM_FDS], struct allot_error *err)
{
    const struct credentials *credentials = (const void *)command->credentials.data;
    if (command->credentials.size < sizeof *credentials || credentials->uid != live->job.uid ||
        command->credentials.size !=
            sizeof *credentials + credentials->n_groups * sizeof credentials->groups[0] ||
        command->argv.size == 0 || !command->directory)
        return error_say(err, EIO, "the job's record is damaged");

    fds[SHIM_FD_LAUNCH] = write_parts(command, order->part_sizes);
    if (fds[SHIM_FD_LAUNCH] < 0)
        return error_set(err, fds[SHIM_FD_LAUNCH], "cannot pass on the job's command");

    if (live->job.kind == JOB_BATCH && !command->output &&
        (fds[SHIM_FD_LOG] = logs_create(&live->daemon->logs, live->job.id, credentials->uid, credentials->gid,
                                        order->is_rerun)) < 0)
        return error_set(err, fds[SHIM_FD_LOG], "cannot create the job's log");

    static_assert(SHIM_FD_CPU_TASKS - SHIM_FD_CGROUP == HIERARCHY_CPU, "one descriptor for each hierarchy");
    return confine_create(live, &fds[SHIM_FD_CGROUP], err);
}

static int stage(struct live_job *live, struct allot_error *err)
{
    auto_command struct job_command loaded = {0};
    const struct job_command *command = live->command ?: &loaded;
    struct shim_order order = {SHIM_PREPARE, .is_rerun = job_has_run_before(&live->job),
                               .has_console = live->job.terminal};
    int fds[SHIM_FDS] = {-1, -1, -1, -1, -1, -1};

    int r = live->command ? 0 : store_load_command(live->daemon->store, live->job.id, &loaded, err);
    if (r == 0)
        r = gather(live, command, &order, fds, err);

    /* Only lent: it is needed again if the start is rolled back or the shim replaced. */
    fds[SHIM_FD_LIFELINE] = live->lifeline_fd;
    if (r == 0)
        r = shims_assign(live, order, fds, supervise_on_report, err);
    fds[SHIM_FD_LIFELINE] = -1;

    if (r == 0) {
        live->staging = must_calloc(1, sizeof *live->staging);
        *live->staging = (struct staging){take_fd(&fds[SHIM_FD_LAUNCH]), take_fd(&fds[SHIM_FD_CGROUP])};
        buffer_append(&live->staging->environment, command->environment.data, command->environment.size);
    }
    close_fds(fds, SHIM_FDS);
    return r;
}

static void end_staging(struct live_job *live)
{
    auto_free struct staging *staging = take_pointer(&live->staging);

    if (live->daemon->staged == live)
        live->daemon->staged = NULL;
    if (!staging)
        return;
    close_fd(&staging->launch_fd);
    close_fd(&staging->cgroup_fd);
    buffer_clear(&staging->environment);
}

int launch_prepare(struct live_job *live, struct allot_error *err)
{
    int r = live->staging ? 0 : stage(live, err);
    if (!live->staging)
        return r;

    r = write_environment(live, &live->staging->environment, live->staging->launch_fd);
    r = r < 0 ? error_set(err, r, "cannot pass on the job's environment")
              : confine_attach_filter(live, live->staging->cgroup_fd, err);
    end_staging(live);
    return r;
}

int launch_exec(const struct live_job *live, const struct job_command *command, int lifeline_fd,
                struct allot_error *err)
{
    struct shim_order order = {SHIM_EXEC};
    int fds[SHIM_FDS] = {write_parts(command, order.part_sizes), -1, -1, -1, -1, -1};

    int r = fds[SHIM_FD_LAUNCH] < 0 ? fds[SHIM_FD_LAUNCH]
                                    : write_environment(live, &command->environment, fds[SHIM_FD_LAUNCH]);
    r = r < 0 ? error_set(err, r, "cannot pass on the command")
              : job_cgroup_open_tasks(&live->daemon->tree, live->job.id, &fds[SHIM_FD_CGROUP], err);

    fds[SHIM_FD_LIFELINE] = lifeline_fd;
    if (r == 0)
        r = shims_send_for_client(live, order, fds, err);
    fds[SHIM_FD_LIFELINE] = -1;
    close_fds(fds, SHIM_FDS);
    return r;
}

void launch_stage_next(struct daemon *daemon)
{
    const struct ticket *first = daemon->staged ? NULL : scheduler_first(daemon->scheduler);
    struct live_job *live = first ? jobs_find(daemon, first->job->id) : NULL;
    struct allot_error unused;

    /* A foreground job would take its caller's terminal. One try is enough: a failure shows at the real
     * start. */
    if (!live || live->job.kind != JOB_BATCH || live->was_staged)
        return;
    live->was_staged = true;
    if (stage(live, &unused) == 0)
        daemon->staged = live;
}

void launch_unstage(struct live_job *live)
{
    end_staging(live);
    shims_dismiss(live);
}
