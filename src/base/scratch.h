/* A private folder that lasts as long as its variable. */
#pragma once

#include "base/error.h"

#define auto_scratch __attribute__((cleanup(scratch_remove)))

int scratch_create(char **ret_path, struct allot_error *err);
/* With all that is in it. */
void scratch_remove(char **path);
