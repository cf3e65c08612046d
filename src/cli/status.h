/* A line on the terminal that keeps the user informed during a long call. */
#pragma once

#include "cli/cli.h"

/* Rewrites the line, if standard error is the terminal and we are in the foreground. */
void status_show(const char *text);
void status_clear(void);

/* Called a few times a second, and after a signal. `side` has a connection of its own, or is NULL if there is
 * no terminal or no daemon. An error ends the call. */
typedef int status_tick(struct cli *side, void *userdata);

/* A call that outwaits any outage. Takes `parameters`, and leaves the line as it is. */
int status_call(struct cli *cli, const char *method, json_t *parameters, status_tick *tick, void *userdata,
                json_t **ret_reply);
