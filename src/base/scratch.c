#include "base/scratch.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <ftw.h>

#define OPEN_FOLDERS_MAX 16

int scratch_create(char **ret_path, struct allot_error *err)
{
    const char *parent = getenv("TMPDIR");
    auto_free char *path = must_format("%s/allot-XXXXXX", parent && *parent == '/' ? parent : "/tmp");

    if (!mkdtemp(path))
        return error_set(err, errno, "cannot create %s", path);
    *ret_path = take_pointer(&path);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    remove(path);
    return 0;
}

void scratch_remove(char **path)
{
    if (*path)
        nftw(*path, remove_entry, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    free(take_pointer(path));
}
