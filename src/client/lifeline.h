/* The calls that hand a lifeline to the shim of a running job, and then need the daemon no more. */
#pragma once

#include "client/client.h"

/* Makes the call with a new lifeline, and gives the caller's end of it. */
int lifeline_call(struct allot_client *client, const char *method, json_t *parameters, int *ret_fd,
                  struct allot_error *err);
