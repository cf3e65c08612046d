/* For targets that load a config. */
#pragma once

#include "config/config.h"

#define auto_config __attribute__((cleanup(config_done)))

/* As config_load, on a machine that has a few plugins installed. */
int config_from_text(struct config *config, const char *text, size_t size, struct allot_error *err);
