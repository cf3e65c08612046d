/* In place of the C library's: a few accounts, and no files but the scratch folder's. So no input goes to a
 * name service, or fares differently on another machine. */
#include "base/names.h"
#include "fuzz.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>

#define USERS_GID 100

/* Plugins must find these too. */
#pragma GCC visibility push(default)

static struct passwd users[] = {
    {"root", "", 0, 0}, {"alice", "", 1000, USERS_GID}, {"nobody", "", 65534, 65534}};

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

/* The linker sends calls of names_find here. */
typeof(names_find) __wrap_names_find; // NOLINT(misc-use-internal-linkage)

int __wrap_names_find(const char *name, bool is_group, struct named_account *ret_account,
                      struct allot_error *err)
{
    const struct passwd *user = is_group ? nullptr : getpwnam(name);

    if (user)
        *ret_account = (struct named_account){user->pw_uid, user->pw_gid};
    else if (is_group && strcmp(name, "users") == 0)
        *ret_account = (struct named_account){USERS_GID};
    else
        return error_say(err, ENOENT, "there is no '%s'", name);
    text_assign(&ret_account->name, name);
    return 0;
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
