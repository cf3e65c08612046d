#include "wiring.h"

#include <limits.h>

/* NVML's own limit grows with each generation. It refuses a number that is past it. */
#define NVLINKS_MAX 128

#define MASK_BITS 8192
#define WORD_BITS (sizeof(unsigned long) * CHAR_BIT)
#define MASK_WORDS (MASK_BITS / WORD_BITS)

static void read_nvlinks(const struct nvml *nvml, struct gpu_facts *facts)
{
    for (unsigned link = 0; link < NVLINKS_MAX && nvml->get_link_state; link++) {
        struct nvml_pci pci;
        unsigned state, type;

        nvml_status status = nvml->get_link_state(facts->handle, link, &state);
        if (status == NVML_INVALID_ARGUMENT)
            break;
        if (status != NVML_OK || state != NVML_LINK_UP)
            continue;

        if (NVML_TRY(nvml->get_link_type, facts->handle, link, &type) == NVML_OK &&
            type == NVML_LINK_TO_SWITCH) {
            facts->n_switch_links++;
        } else if (NVML_TRY(nvml->get_link_peer, facts->handle, link, &pci) == NVML_OK) {
            char address[PCI_ADDRESS_SIZE];

            format_pci_address(&pci, address);
            strings_add(&facts->link_peers, address);
        }
    }

    /* Not every driver tells what is at a link's far end. */
    if (facts->n_switch_links == 0)
        nvml_read_field(nvml, facts->handle, NVML_FIELD_SWITCH_LINKS, &facts->n_switch_links);
}

static bool has_bit(const unsigned long *mask, size_t bit)
{
    return bit < MASK_BITS && mask[bit / WORD_BITS] >> bit % WORD_BITS & 1;
}

/* As in "0-19,40-59". */
static void format_mask(const unsigned long *mask, struct buffer *text)
{
    for (size_t bit = 0; bit < MASK_BITS; bit++) {
        size_t first = bit;

        if (!has_bit(mask, bit))
            continue;
        while (has_bit(mask, bit + 1))
            bit++;
        buffer_printf(text, "%s%zu", text->size > 0 ? "," : "", first);
        if (bit > first)
            buffer_printf(text, "-%zu", bit);
    }
}

void wiring_read(const struct nvml *nvml, struct gpu_facts *facts)
{
    unsigned long cpus[MASK_WORDS] = {0}, nodes[MASK_WORDS] = {0};

    read_nvlinks(nvml, facts);
    if (NVML_TRY(nvml->get_cpus, facts->handle, MASK_WORDS, cpus) == NVML_OK)
        format_mask(cpus, &facts->cpus);
    if (NVML_TRY(nvml->get_numa_nodes, facts->handle, MASK_WORDS, nodes, NVML_SCOPE_NODE) == NVML_OK)
        format_mask(nodes, &facts->numa_node);
    /* A GPU that is as near to several nodes belongs to none. */
    if (strpbrk(buffer_text(&facts->numa_node), ",-"))
        buffer_clear(&facts->numa_node);
}
