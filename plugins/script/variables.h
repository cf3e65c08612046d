/* A device's variables for its holder. Jobs are prepared in a process that never runs the script, so they
 * travel in an attribute, as a JSON object of strings. */
#pragma once

#include <allot/plugin.h>

#define VARIABLES_ATTRIBUTE "env"

bool variables_is_name(const char *name, size_t length);

/* A variable that several of the devices have gets their values, joined by commas. */
void variables_set_granted(const struct allot_grant *grant, struct allot_runtime_spec *spec);
/* Each setting is NAME=VALUE, and they end in NULL. */
void variables_set_all(const char *const *settings, struct allot_runtime_spec *spec);
