/* Where a device sits, by its folder in sysfs. */
#pragma once

struct pci_place {
    char *path; /* from its host bridge down: "pci0000:00/0000:00:01.0/0000:01:00.0"; NULL if unknown */
    const char *address; /* the last part of that */
    long numa_node;      /* or -1 */
};

/* `sysfs_path` may be NULL. Free the result's `path`. */
struct pci_place pci_locate(const char *sysfs_path);
/* As enum allot_link; 0 if either place is unknown. */
unsigned pci_link(const struct pci_place *a, const struct pci_place *b);
