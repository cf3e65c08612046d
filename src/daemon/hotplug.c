#include "daemon/hotplug.h"

#include "base/cleanup.h"
#include "loop/events.h"
#include "plugins/plugin.h"

#include <linux/netlink.h>
#include <sys/socket.h>

/* The kernel's own, which needs no udevd. */
#define KERNEL_GROUP 1

/* Containers and disks come and go all day, and are no accelerators. */
static bool may_be_a_device(const struct buffer *fields)
{
    bool has_node = false;

    STRINGS_FOREACH(field, fields)
        has_node |= strncmp(field, "MAJOR=", strlen("MAJOR=")) == 0;
    return (has_node || strings_contain(fields, "SUBSYSTEM=pci")) &&
           !strings_contain(fields, "ACTION=change") && !strings_contain(fields, "SUBSYSTEM=block") &&
           !strings_contain(fields, "SUBSYSTEM=vc");
}

static int on_announcement(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    const struct daemon *daemon = userdata;
    char message[8192] = "";

    /* An error means that some were dropped. */
    ssize_t size = recv(fd, message, sizeof message - 1, 0);
    if (size < 0 ? errno != EAGAIN : may_be_a_device(&(struct buffer){message, (size_t)size}))
        for (size_t i = 0; i < daemon->n_plugins; i++)
            plugin_probe_soon(daemon->plugins[i]);
    return 0;
}

void hotplug_listen(struct daemon *daemon)
{
    struct sockaddr_nl address = {AF_NETLINK, .nl_groups = KERNEL_GROUP};
    auto_close int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);

    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0)
        watch_set(daemon->event, &daemon->hotplug, take_fd(&fd), EPOLLIN, true, on_announcement, daemon);
}
