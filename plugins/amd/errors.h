/*
 * Turns the driver's counts of uncorrectable errors, which last until it is unloaded, into events.
 *
 * What has been reported is kept in a file, because a new process could not otherwise tell an error that an
 * admin has dealt with from one that hung the last process. Without the file, a count is reported again.
 */
#pragma once

#include "base/buffer.h"

struct error_counts {
    char *path;
    char *boot_id;
    struct buffer reported; /* strings: "BOOT@ADDRESS BLOCK=COUNT" */
    bool is_unsaved;
};

void error_counts_load(struct error_counts *counts, const char *folder, const char *proc_root);
void error_counts_done(struct error_counts *counts);

/* Describes the errors of the card at a sysfs path that are new, if any, and takes them as reported. */
void error_counts_check(struct error_counts *counts, const char *card_path, struct buffer *failure);
/* Call it only once the daemon has had the report. */
void error_counts_save(struct error_counts *counts);
