#include "aocl/nodes.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "common/sysfs.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define CARD_NODE "@(acl*|@(dfl|intel-fpga)-port.+([0-9]))"
#define CARD_OR_FME_NODE "@(acl*|@(dfl|intel-fpga)-@(port|fme).+([0-9]))"

/* Many unrelated drivers share it. */
#define MISC_MAJOR 10

/* 0 unless it is a character device. */
static dev_t numbers_of(const char *folder, const char *name)
{
    auto_free char *path = must_format("%s/%s", folder, name);
    struct stat status;

    return stat(path, &status) == 0 && S_ISCHR(status.st_mode) ? status.st_rdev : 0;
}

void nodes_list_majors(const struct roots *roots, struct buffer *majors)
{
    auto_buffer struct buffer names = {0};

    sysfs_list(&names, CARD_OR_FME_NODE, "%s", roots->dev);
    STRINGS_FOREACH(name, &names) {
        dev_t numbers = numbers_of(roots->dev, name);

        if (numbers && major(numbers) != MISC_MAJOR)
            majors_add(majors, (int)major(numbers));
    }
}

void nodes_describe(const struct roots *roots, struct buffer *descriptions)
{
    auto_buffer struct buffer names = {0};

    sysfs_list(&names, CARD_NODE, "%s", roots->dev);
    STRINGS_FOREACH(name, &names) {
        dev_t numbers = numbers_of(roots->dev, name);
        auto_free char *description = must_format("%s %u:%u", name, major(numbers), minor(numbers));

        if (numbers)
            strings_add(descriptions, description);
    }
}

bool nodes_find_numbers(const struct roots *roots, struct card *card)
{
    dev_t numbers = numbers_of(roots->dev, card->physical_name);

    if (numbers) {
        card->major = major(numbers);
        card->minor = minor(numbers);
    }
    return numbers != 0;
}

char *nodes_find_path(const struct roots *roots, const struct card *card)
{
    dev_t numbers = makedev(card->major, card->minor);
    auto_free char *kernel_name = sysfs_link_name("%s/dev/char/%u:%u", roots->sys, card->major, card->minor);
    auto_buffer struct buffer names = {0};

    strings_add(&names, card->physical_name);
    strings_add(&names, kernel_name ?: card->alias);
    sysfs_list(&names, CARD_NODE, "%s", roots->dev);
    STRINGS_FOREACH(name, &names)
        if (numbers_of(roots->dev, name) == numbers)
            return must_format("%s/%s", roots->dev, name);
    return must_format("%s/char/%u:%u", roots->dev, card->major, card->minor);
}

char *nodes_find_function(const struct roots *roots, const struct card *card)
{
    auto_free char *path = sysfs_resolve("%s/dev/char/%u:%u", roots->sys, card->major, card->minor);

    for (char *slash; path && (slash = strrchr(path, '/')); *slash = '\0')
        if (fnmatch(SYSFS_PCI_ADDRESS, slash + 1, FNM_EXTMATCH) == 0)
            return take_pointer(&path);

    /* Some boards' drivers do not link their node to its function. */
    return card->address[0] ? sysfs_resolve("%s/bus/pci/devices/%s", roots->sys, card->address) : NULL;
}

/* Goes by the links' text: following one could hang on a user's network file system. */
static bool process_has_open(const struct roots *roots, const char *pid, const struct buffer *paths)
{
    auto_free char *folder = must_format("%s/%s/fd", roots->proc, pid);
    auto_closedir DIR *descriptors = opendir(folder);

    for (const struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
        char target[PATH_MAX];
        ssize_t length = readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1);

        target[length > 0 ? length : 0] = '\0';
        if (strings_contain(paths, target))
            return true;
    }
    return false;
}

bool nodes_are_open(const struct roots *roots, const struct card *card)
{
    auto_buffer struct buffer names = {0}, paths = {0}, pids = {0};

    sysfs_list(&names, CARD_NODE, "%s", roots->dev);
    STRINGS_FOREACH(name, &names) {
        auto_free char *path = sysfs_resolve("%s/%s", roots->dev, name);

        if (path && (!card || numbers_of(roots->dev, name) == makedev(card->major, card->minor)))
            strings_add(&paths, path);
    }
    if (paths.size)
        sysfs_list(&pids, "+([0-9])", "%s", roots->proc);
    STRINGS_FOREACH(pid, &pids)
        if (process_has_open(roots, pid, &paths))
            return true;
    return false;
}
