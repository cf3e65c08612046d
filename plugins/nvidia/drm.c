#include "drm.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void free_entries(struct dirent **entries, int count)
{
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
}

/* Returns how many entries are wanted. A folder that does not exist has none. */
static int list_folder(const char *path, int (*wanted)(const struct dirent *), struct dirent ***ret_entries)
{
    int count = scandir(path, ret_entries, wanted, alphasort);
    if (count >= 0)
        return count;
    if (errno != ENOENT)
        return -errno;
    *ret_entries = NULL;
    return 0;
}

static int is_drm_node(const struct dirent *entry)
{
    return fnmatch("@(card|renderD)+([0-9])", entry->d_name, FNM_EXTMATCH) == 0;
}

static int is_pci_address(const struct dirent *entry)
{
    return fnmatch("*:*:*.*", entry->d_name, 0) == 0;
}

static int read_node(const char *folder, const char *name, struct drm_node *ret_node)
{
    struct drm_node node;
    char path[PATH_MAX];

    if (snprintf(path, sizeof path, "%s/%s/dev", folder, name) >= (int)sizeof path ||
        snprintf(node.name, sizeof node.name, "%s", name) >= (int)sizeof node.name)
        return -ENAMETOOLONG;

    FILE *file = fopen(path, "re");
    if (!file)
        return -errno;
    char numbers[32] = "", *colon;
    const char *line = fgets(numbers, sizeof numbers, file);
    fclose(file);
    node.major = (unsigned)strtoul(numbers, &colon, 10);
    if (!line || *colon != ':')
        return -EBADMSG;
    node.minor = (unsigned)strtoul(colon + 1, NULL, 10);

    *ret_node = node;
    return 0;
}

int drm_find_nodes(const char *sys_dir, const char *pci_address, struct drm_node ret_nodes[DRM_MAX_NODES])
{
    char folder[PATH_MAX];
    struct dirent **entries;

    if (snprintf(folder, sizeof folder, "%s/bus/pci/devices/%s/drm", sys_dir, pci_address) >=
        (int)sizeof folder)
        return -ENAMETOOLONG;
    int count = list_folder(folder, is_drm_node, &entries);
    if (count < 0)
        return count;

    int r = count > DRM_MAX_NODES ? -E2BIG : 0;
    for (int i = 0; i < count && r == 0; i++)
        r = read_node(folder, entries[i]->d_name, &ret_nodes[i]);
    free_entries(entries, count);
    return r < 0 ? r : count;
}

int drm_guard_all(const char *sys_dir, struct allot_registry *registry)
{
    char folder[PATH_MAX];
    struct dirent **gpus;

    if (snprintf(folder, sizeof folder, "%s/bus/pci/drivers/nvidia", sys_dir) >= (int)sizeof folder)
        return -ENAMETOOLONG;
    int n_gpus = list_folder(folder, is_pci_address, &gpus);
    if (n_gpus < 0)
        return n_gpus;

    for (int i = 0; i < n_gpus; i++) {
        struct drm_node nodes[DRM_MAX_NODES] = {0};

        /* A failure here must not cost the other GPUs. Discovery meets it again, and faults this one. */
        int n_nodes = drm_find_nodes(sys_dir, gpus[i]->d_name, nodes);
        for (int j = 0; j < n_nodes; j++)
            registry->guard(registry, 'c', nodes[j].major, nodes[j].minor, nodes[j].minor);
    }
    free_entries(gpus, n_gpus);
    return 0;
}
