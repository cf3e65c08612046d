#include "common/sysfs.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/trim.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdarg.h>

#define TEXT_MAX_BYTES ((size_t)1 << 20)

#define DECLARE_PATH(path, format)                                                                           \
    char path[PATH_MAX];                                                                                     \
    va_list arguments;                                                                                       \
    va_start(arguments, format);                                                                             \
    vsnprintf(path, sizeof path, format, arguments);                                                         \
    va_end(arguments)

char *sysfs_text(const char *format, ...)
{
    auto_buffer struct buffer content = {0};
    DECLARE_PATH(path, format);

    if (file_read(AT_FDCWD, path, TEXT_MAX_BYTES, &content) < 0)
        return NULL;
    return must(strdup(content.data ? trim(content.data, " \t\r\n") : ""));
}

char *sysfs_resolve(const char *format, ...)
{
    DECLARE_PATH(path, format);
    return realpath(path, NULL);
}

char *sysfs_link_name(const char *format, ...)
{
    char target[PATH_MAX] = "";
    DECLARE_PATH(path, format);

    return readlink(path, target, sizeof target - 1) > 0 ? must(strdup(basename(target))) : NULL;
}

bool sysfs_number(uint64_t *ret_number, const char *format, ...)
{
    DECLARE_PATH(path, format);
    auto_free char *text = sysfs_text("%s", path);
    if (!text || !isdigit((unsigned char)text[0]))
        return false;

    char *end;
    uint64_t number = strtoull(text, &end, strncmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!*end)
        *ret_number = number;
    return !*end;
}

bool sysfs_node(struct allot_node *node, const char *format, ...)
{
    DECLARE_PATH(path, format);
    auto_free char *numbers = sysfs_text("%s/dev", path);
    if (!numbers || fnmatch("+([0-9]):+([0-9])", numbers, FNM_EXTMATCH) != 0)
        return false;

    char *colon;
    node->type = 'c';
    node->major = (uint32_t)strtoul(numbers, &colon, 10);
    node->minor = (uint32_t)strtoul(colon + 1, NULL, 10);
    return true;
}

void sysfs_list(struct buffer *names, const char *pattern, const char *format, ...)
{
    auto_free struct dirent **entries = NULL;
    DECLARE_PATH(path, format);

    /* Hexadecimal addresses have a fixed width, and natural order would put 1a before 17. */
    int count =
        scandir(path, &entries, NULL, strcmp(pattern, SYSFS_PCI_ADDRESS) == 0 ? alphasort : versionsort);
    for (int i = 0; i < count; i++) {
        if (fnmatch(pattern, entries[i]->d_name, FNM_EXTMATCH | FNM_PERIOD) == 0)
            strings_add(names, entries[i]->d_name);
        free(entries[i]);
    }
}

int sysfs_major(const char *proc, const char *driver)
{
    auto_free char *devices = sysfs_text("%s/devices", proc);

    for (char *rest = devices, *line; (line = strsep(&rest, "\n")) && strcmp(line, "Block devices:") != 0;) {
        char *name;
        long major = strtol(line, &name, 10);

        if (name > line && strcmp(trim(name, " "), driver) == 0)
            return (int)major;
    }
    return -1;
}
