/* Failures are a negative errno plus a message in the caller's buffer. Each of these returns that errno. */
#pragma once

#include <allot/error.h>
#include <errno.h>

void error_format(struct allot_error *err, int cause, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void error_prefix(struct allot_error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Takes either sign, and never gives zero, so that a failure cannot pass for success. */
static inline int error_code(int errnum)
{
    return errnum < 0 ? errnum : errnum > 0 ? -errnum : -EIO;
}

/* For a message that names its own cause. */
#define error_say(err, errnum, ...) (error_format(err, 0, __VA_ARGS__), error_code(errnum))

/* For a failed system call: appends the text of `errnum`. */
#define error_set(err, errnum, ...)                                                                          \
    ({                                                                                                       \
        int code_ = error_code(errnum);                                                                      \
        error_format(err, -code_, __VA_ARGS__);                                                              \
        code_;                                                                                               \
    })

/* Puts context before the message that is already there. */
#define error_wrap(err, errnum, ...) (error_prefix(err, __VA_ARGS__), error_code(errnum))
