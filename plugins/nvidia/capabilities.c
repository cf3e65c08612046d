#include "capabilities.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "common/sysfs.h"

int capabilities_major(const char *proc)
{
    return sysfs_major(proc, "nvidia-caps");
}

struct capabilities capabilities_read(const char *proc)
{
    return (struct capabilities){capabilities_major(proc),
                                 sysfs_text("%s/driver/nvidia-caps/mig-minors", proc)};
}

void capabilities_done(struct capabilities *capabilities)
{
    free(capabilities->table);
}

static int parse_minor(const char *text)
{
    char *end = NULL;
    long minor = text ? strtol(text, &end, 10) : -1;

    return end != text && minor >= 0 && minor < CAPABILITY_MINORS ? (int)minor : -1;
}

int capabilities_find(const struct capabilities *capabilities, const char *name)
{
    return capabilities->major >= 0 && capabilities->table
               ? parse_minor(text_field(capabilities->table, name))
               : -1;
}

void capabilities_mark_gpu(const struct capabilities *capabilities, unsigned gpu_minor,
                           bool flags[CAPABILITY_MINORS])
{
    auto_free char *prefix = must_format("gpu%u/", gpu_minor);

    for (const char *name = capabilities->table; name && (name = strstr(name, prefix)); name++) {
        int minor = parse_minor(strchr(name, ' '));

        if (minor >= 0)
            flags[minor] = true;
    }
}
