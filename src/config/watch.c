#include "config/watch.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"

#include <fnmatch.h>

/* The kernel keeps no more of a process's name. */
#define NAME_BYTES 15
#define DEFAULT_IDLE_GRACE_USEC (600 * USEC_PER_SEC)

static const char well_known[] =
    /* Desktops, and the system */
    "Xorg X Xwayland Xvnc gnome-shell gnome-remote-desktop-daemon mutter* kwin* plasmashell sway weston "
    "Hyprland plymouthd systemd systemd-logind systemd-udevd (udev-worker) seatd ModemManager "
    /* Vendors' services and monitors */
    "nvidia-smi nvidia-persistenced nvidia-powerd nvidia-settings nvidia-cuda-mps-server "
    "nvidia-device-plugin nv-hostengine nv-fabricmanager dcgm-exporter rocm-smi amd-smi intel_gpu_top "
    "xpu-smi xpumd hl-smi xrt-smi xbutil fpgainfo fpgad veos ve_veos vemmd ived mmm "
    /* Other monitors */
    "nvtop nvitop gpustat radeontop amdgpu_top btop nvidia_gpu_exporter node_exporter telegraf collectd "
    "netdata";

static bool name_matches(const char *pattern, const char *name)
{
    return strncmp(pattern, name, NAME_BYTES) == 0 || fnmatch(pattern, name, 0) == 0;
}

bool outsiders_ignore(const struct outsider_settings *settings, const char *name)
{
    auto_free char *copy = must(strdup(well_known));

    for (char *rest = copy; rest;)
        if (name_matches(strsep(&rest, " "), name))
            return true;
    STRINGS_FOREACH(pattern, &settings->ignored)
        if (name_matches(pattern, name))
            return true;
    return false;
}

static int read_ignored(struct document *document, const char *key, const yaml_node_t *key_node,
                        const yaml_node_t *value, void *userdata)
{
    const char *name;
    int r = document_text(document, value, "ignore", &name);

    /* People give the program's path too. */
    if (r == 0)
        strings_add(userdata, basename(name));
    return r;
}

static int read_outsider_setting(struct document *document, const char *key, const yaml_node_t *key_node,
                                 const yaml_node_t *value, void *userdata)
{
    struct outsider_settings *settings = userdata;
    bool blocks = true;

    if (strcmp(key, "ignore") == 0)
        return document_visit_each(document, value, key, read_ignored, &settings->ignored);
    if (strcmp(key, "block") != 0)
        return document_reject(document, key_node, "unknown key '%s'; expected ignore or block", key);

    int r = document_flag(document, value, key, &blocks);
    settings->only_shown = !blocks;
    return r;
}

int read_outsiders(struct document *document, const yaml_node_t *node, struct outsider_settings *settings)
{
    return document_visit_mapping(document, node, "outsiders", read_outsider_setting, settings);
}

static int read_idle_setting(struct document *document, const char *key, const yaml_node_t *key_node,
                             const yaml_node_t *value, void *userdata)
{
    struct idle_settings *settings = userdata;

    if (strcmp(key, "after") == 0)
        return document_number(document, value, key, parse_duration, &settings->after_usec);
    if (strcmp(key, "grace") == 0)
        return document_number(document, value, key, parse_duration, &settings->grace_usec);
    return document_reject(document, key_node, "unknown key '%s'; expected after or grace", key);
}

int read_idle(struct document *document, const yaml_node_t *node, struct idle_settings *settings)
{
    settings->grace_usec = DEFAULT_IDLE_GRACE_USEC;

    int r = document_visit_mapping(document, node, "idle", read_idle_setting, settings);
    if (r == 0 && settings->after_usec == 0)
        return document_reject(document, node, "idle needs 'after', a time of more than 0 such as 30m");
    return r;
}
