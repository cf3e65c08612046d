/* The io.allot errors, and the errnos that stand for them on both sides of the socket. */
#pragma once

const char *varlink_error_from_errno(int errnum);
/* Negative. */
int varlink_error_to_errno(const char *name);
