/* What systemd knows of logins. It is all read from files in /proc and /run, so none of it waits. */
#pragma once

#include "base/buffer.h"

/* The path of user.slice's cgroup, whether it exists yet or not; the caller's to free. NULL without systemd.
 */
char *slice_of_logins(void);
bool slice_contains(const char *slice, const char *cgroup);

/* Appends the uint32_t uid of each user who is at the machine's own screen, login screens' accounts too. */
void slice_list_console_users(struct buffer *uids);
