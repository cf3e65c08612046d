/* One entry of the list that a script prints. */
#pragma once

#include "common/report.h"

#include <jansson.h>

/* The kernel has 12 bits of major and 20 of minor. */
#define MAJOR_MAX 0xFFF
#define MINOR_MAX 0xFFFFF

/* Fails with the entry's first mistake, but reads all the rest too: a bad entry's nodes must stay denied.
 * The report borrows from the entry. */
int entry_read(json_t *entry, struct report *report, struct allot_error *err);

/* Call once every device has been added. */
void entry_send_links(json_t *entry, struct allot_device_sink *sink);

/* "a list", "text" and so on. */
const char *json_kind(const json_t *value);
