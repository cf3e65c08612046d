#include "daemon/confine.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/lifecycle.h"
#include "isolate/cgroup.h"
#include "loop/events.h"

#define LATECOMER_EXIT_USEC (200 * USEC_PER_MSEC)

#define auto_rules __attribute__((cleanup(filter_rules_done)))

struct job_limits confine_limits(const struct request *request)
{
    return (struct job_limits){request_amount(request, MEMORY_INDEX),
                               request->implied_vcore ? 0 : request_amount(request, VCORES_INDEX)};
}

void confine_make_rules(const struct live_job *live, struct filter_rules *rules)
{
    const struct daemon *daemon = live->daemon;

    buffer_append(&rules->managed, daemon->managed_nodes.data, daemon->managed_nodes.size);
    buffer_append(&rules->managed, live->job.denied_nodes.data, live->job.denied_nodes.size);
    buffer_append(&rules->granted, live->job.runtime_nodes.data, live->job.runtime_nodes.size);
    STRINGS_FOREACH(id, &live->job.devices) {
        const struct device *device = machine_device(&daemon->machine, id);

        if (device && device_share_of(device, live->job.id) > 0) {
            buffer_append(&rules->granted, device->nodes.data, device->nodes.size);
            buffer_append(&rules->granted, device->shared_nodes.data, device->shared_nodes.size);
        }
    }
}

int confine_create(struct live_job *live, int ret_fds[HIERARCHIES], struct allot_error *err)
{
    if (!live->daemon->enforced)
        return 0;
    live->has_cgroup = true;
    return job_cgroup_create(&live->daemon->tree, live->job.id, confine_limits(&live->job.request), ret_fds,
                             err);
}

int confine_attach_filter(const struct live_job *live, int cgroup_fd, struct allot_error *err)
{
    auto_rules struct filter_rules rules = {0};

    if (!live->daemon->enforced)
        return 0;
    confine_make_rules(live, &rules);
    return filter_attach(&live->daemon->tree.filters, cgroup_fd, &rules, false, err);
}

void confine_refresh_filter(struct live_job *live)
{
    auto_rules struct filter_rules rules = {0};
    struct allot_error err;

    if (!live->has_cgroup || live->job.state != ALLOT_RUNNING)
        return;
    confine_make_rules(live, &rules);
    if (job_cgroup_set_filter(&live->daemon->tree, live->job.id, &rules, &err) < 0) {
        error_prefix(&err, "it could no longer be isolated");
        lifecycle_cancel(live, DEFAULT_GRACE_USEC, err.message);
    }
}

void confine_refresh_filters(struct daemon *daemon)
{
    DAEMON_FOREACH_JOB(live, daemon)
        confine_refresh_filter(live);
}

bool confine_evict(struct live_job *live, sd_event_io_handler_t on_change)
{
    source_clear(&live->emptying);
    if (!live->has_cgroup || live->is_evicted)
        return true;

    auto_close int fd = job_cgroup_open(&live->daemon->tree, live->job.id);
    auto_close int events_fd = fd < 0 ? fd : cgroup_open_events(fd);
    /* While the cgroup of an `allot exec` exists, its command could still be born there. */
    int r = events_fd < 0 ? events_fd : cgroup_is_populated(events_fd) ? -EBUSY : cgroup_remove_below(fd);
    if (r < 0 && r != -ENOENT && r != -EBUSY) {
        lifecycle_settle_later(live);
    } else if (r == -EBUSY) {
        cgroup_signal(fd, SIGKILL);
        watch_set(live->daemon->event, &live->emptying, take_fd(&events_fd), EPOLLPRI, true, on_change, live);
    } else {
        live->is_evicted = true;
    }
    return live->is_evicted;
}

void confine_remove(struct live_job *live)
{
    if (!live->is_evicted)
        return;
    /* A shim that was dismissed just as it forked can have put in a process since, which has run nothing. */
    const struct tree *tree = &live->daemon->tree;
    if (job_cgroup_remove(tree, live->job.id) == -EBUSY) {
        auto_close int fd = job_cgroup_open(tree, live->job.id);

        cgroup_signal(fd, SIGKILL);
        cgroup_await_empty(fd, LATECOMER_EXIT_USEC);
        job_cgroup_remove(tree, live->job.id);
    }
    live->has_cgroup = live->is_evicted = false;
}

char *confine_notice(const struct daemon *daemon, const struct request *request)
{
    if (!daemon->enforced)
        return must_format("isolation is advisory (%s): jobs are told their devices, but the kernel enforces "
                           "neither devices nor limits",
                           daemon->not_enforced);

    struct job_limits limits = request ? confine_limits(request) : (struct job_limits){1, 1};
    bool memory = limits.memory_mib && !daemon->tree.limits[HIERARCHY_MEMORY];
    bool cpu = limits.vcores && !daemon->tree.limits[HIERARCHY_CPU];
    if (!memory && !cpu)
        return NULL;
    return must_format("%s limits are advisory: the daemon's cgroup cannot hand that controller down",
                       !cpu     ? "memory"
                       : memory ? "memory and CPU"
                                : "CPU");
}
