#include "protocol/errors.h"

#include "base/cleanup.h"

#include <string.h>

static const struct {
    int errnum;
    const char *name;
} errors[] = {
    {EINVAL, "io.allot.InvalidRequest"}, {ERANGE, "io.allot.NeverFits"}, {ENOENT, "io.allot.NotFound"},
    {EPERM, "io.allot.NotPermitted"},    {EBUSY, "io.allot.Busy"},
};

const char *varlink_error_from_errno(int errnum)
{
    for (size_t i = 0; i < ELEMENTS(errors); i++)
        if (errors[i].errnum == abs(errnum))
            return errors[i].name;
    return "io.allot.Failed";
}

int varlink_error_to_errno(const char *name)
{
    for (size_t i = 0; i < ELEMENTS(errors); i++)
        if (strcmp(errors[i].name, name) == 0)
            return -errors[i].errnum;
    return -EIO;
}
