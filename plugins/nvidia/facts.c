#include "facts.h"

#include <stdio.h>

static void unit_done(struct unit *unit)
{
    buffer_clear(&unit->readings);
    buffer_clear(&unit->processes);
    buffer_clear(&unit->users);
}

void facts_done(struct gpu_facts *facts)
{
    VECTOR_FOREACH(struct instance, instance, &facts->instances)
        unit_done(&instance->unit);
    unit_done(&facts->unit);
    buffer_clear(&facts->instances);
    buffer_clear(&facts->cpus);
    buffer_clear(&facts->numa_node);
    buffer_clear(&facts->link_peers);
    *facts = (struct gpu_facts){0};
}

void format_pci_address(const struct nvml_pci *pci, char ret_address[PCI_ADDRESS_SIZE])
{
    /* NVML's own text is upper case with a longer domain, and it too takes the function to be 0. */
    snprintf(ret_address, PCI_ADDRESS_SIZE, "%04x:%02x:%02x.0", pci->domain, pci->bus, pci->device);
}
