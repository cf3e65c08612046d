/* The command line as a config of one entry, so that it is read exactly as the daemon would read that. */
#pragma once

#include "config/config.h"

/* `words` are the plugin and its settings, ending in NULL. Call config_done even after a failure. */
int arguments_to_config(char *const *words, struct config *config, struct allot_error *err);
