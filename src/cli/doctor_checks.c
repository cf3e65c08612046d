/* What can be told without running a job. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/names.h"
#include "base/units.h"
#include "cli/doctor.h"
#include "cli/fence.h"
#include "cli/table.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define LOW_DISK_MIB 256

static bool says(const json_t *object, const char *key, const char *text)
{
    return strcmp(json_text_at(object, key), text) == 0;
}

static void check_isolation(struct checkup *checkup)
{
    auto_free char *notice = json_dup_bytes(json_object_get(checkup->machine, "notice"));
    if (!notice)
        return;

    const char *fix =
        "allotd needs Linux 5.14 or later, a writable cgroup v2 mount, and the right to load BPF programs";
    if (says(checkup->machine, "isolation", "enforced"))
        fix = "run allotd as a systemd service with the system bus up, or start it in a cgroup of its own "
              "whose "
              "parent enables the memory and cpu controllers";
    else if (strstr(notice, "not root"))
        fix = "have an admin run allotd as root; see allotd(8)";
    else if (strstr(notice, "the config says"))
        fix = "remove 'isolation: advisory' from the config, and restart allotd when no job is running";
    doctor_note(checkup->problems, says(checkup->machine, "isolation", "enforced") ? "limits" : "advisory",
                fix, "%s", notice);
}

static void check_plugin(struct checkup *checkup, const json_t *plugin)
{
    auto_free char *name = json_dup_bytes(json_object_get(plugin, "name")),
                   *reason = json_dup_bytes(json_object_get(plugin, "reason"));

    if (says(plugin, "state", "starting"))
        doctor_note(checkup->hints, "plugin-starting", "run this again in a moment",
                    "plugin %s is still looking for its devices", name);
    else if (reason || says(plugin, "state", "failed"))
        doctor_note(
            checkup->problems, "plugin",
            "repair its driver, its tool or its entry under 'devices'; it is tried again by itself, but a "
            "changed entry needs a restart of allotd",
            "plugin %s: %s", name, reason ?: "it has failed");
}

static void check_disk(struct checkup *checkup)
{
    auto_free char *path = json_dup_bytes(json_object_get(checkup->machine, "state_directory"));
    struct statvfs disk;

    if (!path || statvfs(path, &disk) < 0 || disk.f_blocks == 0)
        return;
    uint64_t free_mib = (uint64_t)disk.f_bavail * disk.f_frsize >> 20;
    if (free_mib < LOW_DISK_MIB)
        doctor_note(
            checkup->problems, "disk",
            "free some space there, or move the state with 'allotd --state'; a full disk refuses new jobs",
            "the disk that holds %s has only %s free", path, format_memory(free_mib).text);
}

void doctor_check_daemon(struct checkup *checkup)
{
    const json_t *plugins = json_object_get(checkup->machine, "plugins");

    if (!says(checkup->machine, "version", ALLOT_VERSION))
        doctor_note(checkup->hints, "version", "restart allotd; jobs run on meanwhile",
                    "this is allot " ALLOT_VERSION ", but the daemon is %s",
                    json_text_at(checkup->machine, "version"));
    check_isolation(checkup);
    for (size_t i = 0; i < json_array_size(plugins); i++)
        check_plugin(checkup, json_array_get(plugins, i));
    check_disk(checkup);
}

static void check_outsiders(struct checkup *checkup, const json_t *device, const char *name)
{
    const json_t *outsiders = json_object_get(device, "outsiders");
    auto_buffer struct buffer who = {0};

    for (size_t i = 0; i < json_array_size(outsiders); i++) {
        const json_t *process = json_array_get(outsiders, i);
        auto_free char *program = json_dup_bytes(json_object_get(process, "name"));

        buffer_printf(&who, "%s %s (pid %" PRIu64 ", %s)", i ? "," : ", by", program,
                      json_number_at(process, "pid"), user_name(json_number_at(process, "uid")));
    }
    doctor_note(
        checkup->problems, "occupied",
        "have its user end that and use 'allot run'; 'allot fence on' keeps logins from doing it again",
        "%s is in use outside allot%s", name, buffer_text(&who));
}

static void check_state(struct checkup *checkup, const json_t *device)
{
    auto_free char *name = json_dup_bytes(json_object_get(device, "name")),
                   *reason = json_dup_bytes(json_object_get(device, "reason")),
                   *resume = must_format("when it is fit for use, run 'allot resume %s'", name);
    const char *state = json_text_at(device, "state");

    if (says(device, "state", "occupied") || json_array_size(json_object_get(device, "outsiders")) > 0)
        check_outsiders(checkup, device, name);
    if (says(device, "state", "offline"))
        doctor_note(
            checkup->problems, state,
            "look at its driver with the vendor's tool and 'dmesg'; it returns by itself when it is well",
            "%s is offline: %s", name, reason ?: "no reason is known");
    else if (says(device, "state", "fenced"))
        doctor_note(checkup->problems, state, resume, "%s has failed, and is fenced: %s", name,
                    reason ?: "no reason is known");
    else if (says(device, "state", "drained") || says(device, "state", "draining"))
        doctor_note(checkup->hints, "drained", resume, "%s is %s: %s", name, state, reason ?: "by an admin");
    else if (says(device, "state", "releasing") && reason)
        doctor_note(checkup->hints, state,
                    "if this lasts, the process is stuck in the driver: reset the device or reboot",
                    "%s cannot pass on yet: %s", name, reason);
}

/* allot changes no node's mode: a job has its submitter's rights, less what the filter denies. */
static void check_mode(struct checkup *checkup, const char *path, const struct stat *node, int verdict)
{
    auto_free char *group_name = nullptr;
    names_describe(node->st_gid, true, &group_name);

    bool is_for_all = (node->st_mode & 0006) == 0006,
         is_for_group = (node->st_mode & 0060) == 0060 && node->st_gid != 0;
    bool has_other_users = !json_is_true(json_object_get(checkup->machine, "private"));

    auto_free char *fix =
        must_format("give it mode 0666 with a udev rule%s%s",
                    is_for_group ? ", or add the users to group " : "", is_for_group ? group_name : "");
    if (verdict == EACCES)
        doctor_note(checkup->problems, "node-mode", fix,
                    "your jobs cannot open %s (mode %04o, owner %s, group %s)", path, node->st_mode & 0777,
                    user_name(node->st_uid), group_name);
    else if (!is_for_all && has_other_users && is_for_group)
        doctor_note(checkup->hints, "node-mode", fix, "only the jobs of group %s can open %s", group_name,
                    path);
    else if (!is_for_all && has_other_users)
        doctor_note(checkup->problems, "node-mode", fix, "only the jobs of %s can open %s (mode %04o)",
                    user_name(node->st_uid), path, node->st_mode & 0777);
}

static void check_node(struct checkup *checkup, const char *path)
{
    struct statvfs mount;
    struct stat node;

    if (stat(path, &node) < 0 && errno == ENOENT)
        doctor_note(checkup->hints, "node-missing",
                    "have it made at boot; for NVIDIA, run nvidia-persistenced or 'nvidia-smi' as root",
                    "%s does not exist yet", path);
    else if (stat(path, &node) < 0)
        doctor_note(checkup->problems, "node-mode",
                    "let users reach it: each folder above it needs 'chmod o+x'",
                    "your jobs cannot reach %s: %s", path, strerror(errno));
    else if (statvfs(path, &mount) == 0 && mount.f_flag & ST_NODEV)
        doctor_note(checkup->problems, "node-mount",
                    "move the node to /dev, or mount that file system without nodev",
                    "nobody can open %s, because its file system is mounted nodev", path);
    else
        check_mode(checkup, path, &node, doctor_try_node(path));
}

void doctor_check_devices(struct checkup *checkup)
{
    auto_buffer struct buffer paths = {0};

    if (json_array_size(checkup->devices) == 0)
        doctor_note(checkup->hints, "no-devices",
                    "install the vendor's driver, or list them under 'devices'; see allot.yaml(5)",
                    "no devices were found");
    for (size_t i = 0; i < json_array_size(checkup->devices); i++) {
        const json_t *device = json_array_get(checkup->devices, i);

        check_state(checkup, device);
        if (!says(device, "state", "offline"))
            doctor_add_nodes(device, &paths);
    }
    STRINGS_FOREACH(path, &paths)
        check_node(checkup, path);
}

/* Only devices that no job holds count, since the caller may have a lease on another. */
static void check_own_login(struct checkup *checkup)
{
    auto_buffer struct buffer paths = {0}, held = {0};

    for (size_t i = 0; i < json_array_size(checkup->devices); i++) {
        const json_t *device = json_array_get(checkup->devices, i);

        doctor_add_nodes(device, json_array_size(json_object_get(device, "jobs")) > 0 ? &held : &paths);
    }
    STRINGS_FOREACH(path, &paths)
        if (!strings_contain(&held, path) && doctor_try_node(path) == 0) {
            doctor_note(
                checkup->problems, "login-escapes",
                "if this is a login, its service must use pam_systemd (for sshd, 'UsePAM yes'); cron jobs, "
                "services and containers are never covered",
                "the login fence is on and you are not exempt, yet this session can open %s", path);
            return;
        }
}

void doctor_check_logins(struct checkup *checkup)
{
    const json_t *fence = checkup->fence;
    auto_free char *reason = json_dup_bytes(json_object_get(fence, "reason"));

    if (!json_is_true(json_object_get(fence, "on"))) {
        auto_free char *fix = reason ? must_format("none here, since %s", reason) : NULL;

        if (says(checkup->machine, "isolation", "enforced") && json_array_size(checkup->devices) > 0)
            doctor_note(checkup->hints, "logins-unfenced", fix ?: "an admin can run 'allot fence on'",
                        "anyone who logs in can use the devices without asking allot");
    } else if (reason) {
        doctor_note(checkup->problems, "login-fence",
                    "remove that cause and it returns by itself, or run 'allot fence off'",
                    "the login fence is on, but not in force: %s", reason);
    } else if (fence_is_stale(fence)) {
        doctor_note(checkup->problems, "login-fence-stale", "an admin can run 'allot fence on' again",
                    "the accounts that the login fence exempts have changed since it was turned on");
    } else if (!fence_exempts_caller(fence)) {
        check_own_login(checkup);
    }
}
