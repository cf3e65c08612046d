#include "clients.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/open_files.h"
#include "common/sysfs.h"

#include <inttypes.h>

struct client {
    uint32_t pid;
    char pci_address[32];
};

struct search {
    const struct roots *roots;
    const char *folder;
    struct buffer *clients;
};

static bool is_counted(const char *usage, const char *key)
{
    return strtoull(text_field(usage, key) ?: "", NULL, 10) > 0;
}

static void note_client(const struct open_file *file, void *userdata)
{
    const struct search *search = userdata;
    if (strncmp(file->path, search->folder, strlen(search->folder)) != 0)
        return;

    auto_free char *usage =
        sysfs_text("%s/%" PRIu32 "/fdinfo/%s", search->roots->proc, file->pid, file->number);
    const char *address = usage ? text_field(usage, "drm-pdev:") : NULL;
    struct client client = {file->pid};

    /* The first is i915's counter, and the second xe's. */
    if (address && (is_counted(usage, "drm-engine-compute:") || is_counted(usage, "drm-cycles-ccs:")) &&
        sscanf(address, "%31s", client.pci_address) == 1)
        buffer_append(search->clients, &client, sizeof client);
}

void clients_find(const struct roots *roots, struct buffer *clients)
{
    auto_free char *folder = must_format("%s/dri/", roots->dev);

    open_files_visit(roots->proc, note_client, &(struct search){roots, folder, clients});
}

void clients_report(const struct buffer *clients, const char *pci_address, struct report *report)
{
    uint32_t last_pid = 0;

    report->device.knows_users = true;
    VECTOR_FOREACH(const struct client, client, clients)
        if (client->pid != last_pid && strcmp(client->pci_address, pci_address) == 0) {
            report_process(report, client->pid, 0);
            report_user(report, client->pid);
            last_pid = client->pid;
        }
}
