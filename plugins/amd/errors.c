#include "errors.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "common/sysfs.h"

#include <fcntl.h>

#define COUNTER_SUFFIX "_err_count"

void error_counts_load(struct error_counts *counts, const char *folder, const char *proc_root)
{
    counts->path = must_format("%s/amd-errors", folder);
    counts->boot_id = sysfs_text("%s/sys/kernel/random/boot_id", proc_root) ?: must(strdup(""));

    auto_free char *saved = sysfs_text("%s", counts->path);
    for (char *rest = saved, *line; (line = strsep(&rest, "\n"));)
        if (*line && strncmp(line, counts->boot_id, strlen(counts->boot_id)) == 0)
            strings_add(&counts->reported, line);
}

void error_counts_done(struct error_counts *counts)
{
    free(counts->path);
    free(counts->boot_id);
    buffer_clear(&counts->reported);
}

/* Returns whether the count has changed. It falls when the driver is loaded afresh. */
static bool record(struct error_counts *counts, const char *key, unsigned long count)
{
    auto_free char *before = NULL, *now = must_format("%s%lu", key, count);

    STRINGS_FOREACH(line, &counts->reported)
        if (strncmp(line, key, strlen(key)) == 0)
            text_assign(&before, line);
    if (before ? strcmp(before, now) == 0 : count == 0)
        return false;

    if (before)
        strings_remove(&counts->reported, before);
    strings_add(&counts->reported, now);
    counts->is_unsaved = true;
    return true;
}

void error_counts_check(struct error_counts *counts, const char *card_path, struct buffer *failure)
{
    auto_buffer struct buffer names = {0};

    sysfs_list(&names, "*" COUNTER_SUFFIX, "%s/ras", card_path);
    STRINGS_FOREACH(name, &names) {
        /* During a reset the file holds a sentence instead. */
        auto_free char *text = sysfs_text("%s/ras/%s", card_path, name);
        const char *field = text ? text_field(text, "ue:") : NULL;
        if (!field)
            continue;

        int length = (int)(strlen(name) - strlen(COUNTER_SUFFIX));
        auto_free char *key = must_format("%s@%s %.*s=", counts->boot_id, basename(card_path), length, name);
        unsigned long count = strtoul(field, NULL, 10);
        if (record(counts, key, count) && count > 0)
            buffer_printf(failure, "%s %lu in %.*s", failure->size ? "," : "uncorrectable errors:", count,
                          length, name);
    }
}

/* A file that is cut short, or not written, costs no more than a repeated report. */
void error_counts_save(struct error_counts *counts)
{
    auto_buffer struct buffer text = {0};

    if (!counts->is_unsaved)
        return;
    counts->is_unsaved = false;
    strings_join(&counts->reported, "\n", &text);
    auto_close int fd = open(counts->path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || fd_write_all(fd, text.data, text.size) < 0)
        log_line("cannot write %s (%m), so a restart will fence the same GPUs again", counts->path);
}
