#include "isolate/scope.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"

#include <string.h>
#include <systemd/sd-bus.h>
#include <systemd/sd-login.h>

#define SERVICE "org.freedesktop.systemd1"
#define OBJECT "/org/freedesktop/systemd1"
#define MANAGER SERVICE ".Manager"
#define START_WAIT_USEC (30 * USEC_PER_SEC)

struct scope_job {
    const char *unit;
    char *result;
};

static int on_job_removed(sd_bus_message *message, void *userdata, sd_bus_error *error)
{
    struct scope_job *job = userdata;
    const char *unit, *result;

    if (sd_bus_message_read(message, "uoss", NULL, NULL, &unit, &result) >= 0 && strcmp(unit, job->unit) == 0)
        text_assign(&job->result, result);
    return 0;
}

int scope_start(pid_t keeper, bool unit_is_ours, struct allot_error *err)
{
    __attribute__((cleanup(sd_bus_flush_close_unrefp))) sd_bus *bus = NULL;
    __attribute__((cleanup(sd_bus_error_free))) sd_bus_error error = SD_BUS_ERROR_NULL;
    auto_free char *unit = must_format("allot-%d.scope", keeper);
    struct scope_job job = {unit};

    /* Units stop in reverse order. Were the scope stopped first at shutdown, the daemon would hand the freed
     * devices to waiting jobs, only for those to be killed too. */
    auto_free char *own_unit = NULL;
    if (unit_is_ours)
        sd_pid_get_unit(0, &own_unit);

    /* For the same reason nobody may stop the scope alone. Jobs stop before their users' homes are unmounted.
     */
    int r = sd_bus_open_system(&bus);
    if (r >= 0)
        r = sd_bus_match_signal(bus, NULL, SERVICE, OBJECT, MANAGER, "JobRemoved", on_job_removed, &job);
    if (r >= 0)
        r = sd_bus_call_method(
            bus, SERVICE, OBJECT, MANAGER, "StartTransientUnit", &error, NULL, "ssa(sv)a(sa(sv))", unit,
            "fail", 8, "Description", "s", "allot jobs", "PIDs", "au", 1, (uint32_t)keeper, "Delegate", "b",
            1, "TasksMax", "t", UINT64_MAX, "CollectMode", "s", "inactive-or-failed", "RefuseManualStop", "b",
            1, "After", "as", 1, "remote-fs.target", "Before", "as", 1, own_unit ?: "shutdown.target", 0);

    uint64_t deadline = steady_usec() + START_WAIT_USEC;
    while (r >= 0 && !job.result) {
        r = steady_usec() < deadline ? sd_bus_process(bus, NULL) : -ETIMEDOUT;
        if (r == 0)
            r = sd_bus_wait(bus, usec_between(steady_usec(), deadline));
    }

    auto_free char *result = job.result;
    if (r < 0 || strcmp(result, "done") != 0)
        return error_say(err, r, "systemd did not start %s: %s", unit,
                         r >= 0 ? result : error.message ?: strerror(-r));
    return 0;
}
