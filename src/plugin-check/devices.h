/* The checks of what a plugin reports. */
#pragma once

#include "model/machine.h"
#include "plugin-check/subject.h"

/* Discovers, and adds the devices that the daemon would accept. Returns whether discovery kept the contract,
 * which it does by finding no hardware too. */
bool check_discovery(struct subject *subject, struct machine *machine);

/* Discovers again, in the process that it has, and gives the verdict. */
void check_same_ids(struct subject *subject, const struct machine *machine, struct verdict *verdict);
