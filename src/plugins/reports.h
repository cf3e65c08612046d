/* Reads what a plugin's host sends, none of which is trusted. */
#pragma once

#include "model/machine.h"
#include "protocol/json.h"

#define auto_device __attribute__((cleanup(device_done)))

/* From the reply to `open`. */
int reports_read_resource(const json_t *reply, char ret_name[RESOURCE_NAME_MAX], struct allot_error *err);
/* Appends struct node_range. */
void reports_read_ranges(const json_t *ranges, struct buffer *nodes);
/* Appends those of the reply's that are new. */
void reports_add_guards(const json_t *reply, struct buffer *guards);
/* Fills in what a discovery tells of one device, its nodes even if it is refused. A failure that it reports
 * becomes `drain_reason`. */
int reports_read_device(const json_t *report, struct device *device, struct allot_error *err);

bool devices_share_a_node(const struct device *a, const struct device *b);
bool devices_share_a_pci_address(const struct device *a, const struct device *b);

/* A call about some devices. The caller adds what is particular to the method. */
json_t *reports_grant_request(const char *method, const struct machine *machine, const struct buffer *ids);
