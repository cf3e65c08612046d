/* How every fallible call of liballot and of a plugin explains itself. */
#ifndef ALLOT_ERROR_H
#define ALLOT_ERROR_H

/* Filled in, by the callee, only when a call returns a negative errno. The text is fit to show a person. */
struct allot_error {
    char message[1024];
};

#endif
