#include "executor/cgroups.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/trim.h"
#include "base/units.h"
#include "common/cfg.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define V1_SHARES_PER_VCORE 1024
#define V2_WEIGHT_PER_VCORE 100

void cgroups_make_root(const struct buffer *cfg)
{
    const char *root = cfg_text(cfg, "cgroups/root");
    if (!root || make_directories(root, 0755) < 0)
        return;

    auto_close int fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct statfs system;
    mkdirat(fd, "devices", 0755);
    if (fstatfs(fd, &system) == 0 && system.f_type != CGROUP2_SUPER_MAGIC) {
        mkdirat(fd, "cpu", 0755);
        mkdirat(fd, "memory", 0755);
    }
}

static void remove_group(const char *path)
{
    if (rmdir(path) == 0 || errno != ENOTEMPTY)
        return;

    auto_closedir DIR *directory = opendir(path);
    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        unlinkat(dirfd(directory), entry->d_name, 0);
    rmdir(path);
}

void cgroups_remove_for_module(const struct buffer *cfg, const struct call *call)
{
    auto_free char *path = must_format("%s/devices/%s/%s", cfg_text(cfg, "cgroups/root"),
                                       cfg_text(cfg, "cgroups/yarn-hierarchy"), call->container);

    rmdir(path);
}

/* NULL unless the file is in a group that is named after the container. */
static char *group_of(const struct call *call, const char *file)
{
    auto_free char *copy = must(strdup(file));
    const char *group = dirname(copy), *name = strrchr(group, '/');

    return name && strcmp(name + 1, call->container) == 0 ? must(strdup(group)) : NULL;
}

/* 0 if it is absent or no limit. Memory is in bytes, unless the file is plain and still has its unit. */
static uint64_t read_amount(const char *group, const char *name, bool is_memory)
{
    auto_free char *path = must_format("%s/%s", group, name);
    auto_buffer struct buffer content = {0};
    struct allot_error unused;
    uint64_t amount;
    char *end;

    if (file_read(AT_FDCWD, path, 64, &content) < 0 || content.size == 0)
        return 0;
    const char *text = trim(content.data, " \n");
    amount = strtoull(text, &end, 10);
    if (is_memory && !*end)
        amount >>= 20;
    else if (*end && (!is_memory || parse_memory(text, &amount, &unused) < 0))
        return 0;
    return amount < AMOUNT_MAX ? amount : 0;
}

static void set_if_known(json_t *order, const char *key, uint64_t amount, uint64_t per_unit)
{
    if (amount > 0)
        json_object_set_new(order, key, json_integer((json_int_t)((amount + per_unit - 1) / per_unit)));
}

void cgroups_read_size(const struct call *call, json_t *order)
{
    STRINGS_FOREACH(file, &call->cgroup_files) {
        auto_free char *group = group_of(call, file);

        if (!group)
            continue;
        set_if_known(order, "memory_mib", read_amount(group, "memory.limit_in_bytes", true), 1);
        set_if_known(order, "memory_mib", read_amount(group, "memory.max", true), 1);
        set_if_known(order, "vcores", read_amount(group, "cpu.shares", false), V1_SHARES_PER_VCORE);
        set_if_known(order, "vcores", read_amount(group, "cpu.weight", false), V2_WEIGHT_PER_VCORE);
    }
}

void cgroups_remove_for_launch(const struct call *call)
{
    STRINGS_FOREACH(file, &call->cgroup_files) {
        auto_free char *group = group_of(call, file);

        if (group)
            remove_group(group);
    }
}
