#include "plugin-host/pci.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"

#include <allot/plugin.h>
#include <fcntl.h>
#include <fnmatch.h>

/* Below the port that two devices of one switch have in common, each has a port of its own and itself. */
#define PARTS_BELOW_ONE_SWITCH 2

struct pci_place pci_locate(const char *sysfs_path)
{
    auto_free char *real = sysfs_path ? realpath(sysfs_path, NULL) : NULL;
    if (!real || fnmatch("+([0-9a-f]):??:??.?", basename(real), FNM_EXTMATCH) != 0)
        return (struct pci_place){.numa_node = -1};

    const char *bridge = real;
    while (bridge && fnmatch("/pci+([0-9a-f]):+([0-9a-f])/*", bridge, FNM_EXTMATCH) != 0)
        bridge = strchr(bridge + 1, '/');

    auto_buffer struct buffer node = {0};
    auto_free char *node_path = must_format("%s/numa_node", real);
    char *path = must(strdup(bridge ? bridge + 1 : basename(real)));
    file_read(AT_FDCWD, node_path, 32, &node);
    return (struct pci_place){path, basename(path), node.size ? strtol(node.data, NULL, 10) : -1};
}

static size_t count_parts(const char *path)
{
    size_t count = 1;

    for (; *path; path++)
        count += *path == '/';
    return count;
}

unsigned pci_link(const struct pci_place *a, const struct pci_place *b)
{
    if (!a->path || !b->path)
        return 0;
    if (strncmp(a->address, b->address, strcspn(a->address, ".")) == 0)
        return ALLOT_LINK_BOARD;

    size_t shared = 0, at = 0;
    for (; a->path[at] && a->path[at] == b->path[at]; at++)
        shared += a->path[at] == '/';

    if (shared == 0)
        return a->numa_node == b->numa_node ? ALLOT_LINK_NODE : ALLOT_LINK_SYSTEM;
    if (shared == 1)
        return ALLOT_LINK_HOST_BRIDGE;
    return count_parts(a->path + at) <= PARTS_BELOW_ONE_SWITCH &&
                   count_parts(b->path + at) <= PARTS_BELOW_ONE_SWITCH
               ? ALLOT_LINK_SWITCH
               : ALLOT_LINK_SWITCHES;
}
