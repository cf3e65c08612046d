/* The checks of the calls that concern a job. */
#pragma once

#include "model/machine.h"
#include "plugin-check/subject.h"

/* Calls `allocated` and `released` on real devices, and says which first. */
void check_grants(struct subject *subject, const struct machine *machine);
void skip_grants(const char *reason);
