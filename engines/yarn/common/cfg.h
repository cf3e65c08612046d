/* container-executor.cfg. It comes through the NodeManager, so it can only take rights away. */
#pragma once

#include "base/buffer.h"
#include "common/status.h"

#define CFG_NAME "container-executor.cfg"
#define CFG_SYSTEM_PATH "/etc/allot/" CFG_NAME
#define CFG_MAX_BYTES ((size_t)1 << 20)

/* Fills `cfg` with pairs. A section's keys are named "section/key", and all are in lower case. */
int cfg_parse(const char *text, struct buffer *cfg, struct allot_error *err);

/* NULL if it is absent or empty. */
const char *cfg_text(const struct buffer *cfg, const char *key);
/* Appends the strings of a list, trimmed, skipping blank ones. `list` may be NULL. */
void split_list(const char *list, const char *separators, struct buffer *items);
