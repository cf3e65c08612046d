/* The exit codes of Hadoop's container-executor. Functions here return one, with its message in `err`. */
#pragma once

#include "base/error.h"

enum yarn_status {
    YARN_OK = 0,
    YARN_BAD_ARGUMENTS = 1,
    YARN_UNKNOWN_COMMAND = 3,
    YARN_BAD_DIRECTORIES = 5,
    YARN_CANNOT_RUN = 7,
    YARN_CANNOT_SIGNAL = 8,
    YARN_NO_SUCH_CONTAINER = 9,
    YARN_CANNOT_SET_UP_USER = 20,
    YARN_NOTHING_TO_DELETE = 21,
    /* From a launch or a localizer, either of these two takes the whole node out of service. */
    YARN_BAD_PERMISSIONS = 22,
    YARN_BAD_CONFIG = 24,
    YARN_NO_PID_FILE = 26,
    YARN_NOT_SERVED = 32,
    YARN_NO_SCRIPT = 33,
    YARN_NO_TOKENS = 34,
    YARN_NO_WORK_DIRECTORY = 35,
    YARN_NO_LOG_DIRECTORY = 36,
    YARN_NO_TMP_DIRECTORY = 37,
    YARN_BAD_CONTAINER_ID = 43,
    YARN_NO_KEYSTORE = 45,
    YARN_NO_TRUSTSTORE = 46,
    YARN_TERMINATED = 143,
    YARN_FAILED = 255,
};

#define refuse(err, status, ...) (error_format(err, 0, __VA_ARGS__), (status))
/* Appends the text of `errnum`, which may have either sign. */
#define fail(err, status, errnum, ...) (error_format(err, -error_code(errnum), __VA_ARGS__), (status))
