/* The kernel's small files, by paths in printf's format. What is missing or unreadable is simply unknown. */
#pragma once

#include "base/buffer.h"

#include <allot/plugin.h>

/* These three give NULL or a string to free. The first is without the white space around it. */
char *sysfs_text(const char *format, ...) ALLOT_PRINTF(1);
char *sysfs_resolve(const char *format, ...) ALLOT_PRINTF(1);
/* The last part of where a link leads: a driver's name, or a PCI address. */
char *sysfs_link_name(const char *format, ...) ALLOT_PRINTF(1);

/* Decimal, or hexadecimal after "0x". */
bool sysfs_number(uint64_t *ret_number, const char *format, ...) ALLOT_PRINTF(2);
/* Sets the type and numbers of a character device from the `dev` file in a folder. */
bool sysfs_node(struct allot_node *node, const char *format, ...) ALLOT_PRINTF(2);

/* Appends, as strings, the names in a folder that match a pattern such as "renderD+([0-9])", with 9
 * before 10. */
void sysfs_list(struct buffer *names, const char *pattern, const char *format, ...) ALLOT_PRINTF(3);

/* A character driver's major number from PROC/devices, or -1. */
int sysfs_major(const char *proc, const char *driver);

#define SYSFS_LAST_MINOR ((UINT32_C(1) << 20) - 1)
#define SYSFS_PCI_ADDRESS "+([0-9a-f]):[0-9a-f][0-9a-f]:[0-9a-f][0-9a-f].[0-7]"
#define SYSFS_DRM_NODE "@(card|renderD)+([0-9])"
