/* NEC Vector Engines, found through sysfs and udev's links, or by a script in the format of YARN's. */
#pragma once

#include "common/report.h"
#include "common/settings.h"

struct nec {
    const struct allot_host *host;
    struct roots roots;
    char *script; /* or NULL */
};

/* The N of the link DEV/veslotN that leads to a node, or -1. NEC's programs know a card by that, not by its
 * minor. */
long nec_slot_of(const struct nec *nec, const char *node_path);

/* Adds what both ways of finding a card have in common. `address` may be NULL, and `slot` negative. */
void nec_identify(const struct nec *nec, struct report *report, const char *address, long slot);

int nec_discover_sysfs(const struct nec *nec, struct allot_device_sink *sink, struct allot_error *err);
int nec_discover_script(const struct nec *nec, struct allot_device_sink *sink, struct allot_error *err);
