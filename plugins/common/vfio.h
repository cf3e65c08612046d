#pragma once

#include "common/report.h"
#include "common/settings.h"

/* Adds the nodes of a card's other PCI functions, physical and virtual, that are bound to vfio-pci. On Open
 * FPGA Stack cards a workload is reached through those, and not through its port. */
void report_vfio_nodes(struct report *report, const struct roots *roots, const char *function_path);
