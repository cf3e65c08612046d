/* Calls to allotd that do not block, and that ride out its restarts. */
#pragma once

#include "node.h"

/* Gets a reply or a problem, once, and never before allotd_call has returned. */
typedef void allotd_handler(json_t *reply, const char *problem, void *userdata);

/* Takes `parameters`. The method must be safe to repeat. */
void allotd_call(struct node *node, const char *method, json_t *parameters, uint64_t patience_usec,
                 allotd_handler *handle, void *userdata);
