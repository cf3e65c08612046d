/* In place of the C library's: a few accounts, and no files but the scratch folder's. So no input goes to a
 * name service, or fares differently on another machine. */
#include "fuzz.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>

/* Plugins must find these too. */
#pragma GCC visibility push(default)

static struct passwd users[] = {{"root", "", 0, 0}, {"alice", "", 1000, 100}, {"nobody", "", 65534, 65534}};
static struct group groups[] = {{"root", "", 0}, {"users", "", 100}, {"nogroup", "", 65534}};

struct passwd *getpwnam(const char *name)
{
    for (size_t i = 0; i < ELEMENTS(users); i++)
        if (strcmp(users[i].pw_name, name) == 0)
            return &users[i];
    return nullptr;
}

struct passwd *getpwuid(uid_t uid)
{
    for (size_t i = 0; i < ELEMENTS(users); i++)
        if (users[i].pw_uid == uid)
            return &users[i];
    return nullptr;
}

struct group *getgrnam(const char *name)
{
    for (size_t i = 0; i < ELEMENTS(groups); i++)
        if (strcmp(groups[i].gr_name, name) == 0)
            return &groups[i];
    return nullptr;
}

struct group *getgrgid(gid_t gid)
{
    for (size_t i = 0; i < ELEMENTS(groups); i++)
        if (groups[i].gr_gid == gid)
            return &groups[i];
    return nullptr;
}

int getgrouplist(const char *user, gid_t group, gid_t *ret_groups, int *count)
{
    ret_groups[0] = group;
    return *count = 1;
}

int access(const char *path, int mode)
{
    if (strncmp(path, scratch_folder(), strlen(scratch_folder())) == 0 && !strstr(path, ".."))
        return faccessat(AT_FDCWD, path, mode, 0);
    errno = ENOENT;
    return -1;
}
