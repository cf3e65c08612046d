/* Takes devices out of service and puts them back, and tells a job when that befalls one of its own. */
#pragma once

#include "daemon/daemon.h"

void health_set(struct daemon *daemon, struct device *device, enum device_health health, const char *fault);
/* A NULL reason resumes it, even if it is fenced. */
void health_set_drain(struct daemon *daemon, struct device *device, const char *reason);
/* The first failure stands as its reason. */
void health_fence(struct daemon *daemon, struct device *device, const char *failure);

/* Tells a running job of trouble, once: in its log or its client, and as its warning. */
void health_warn(struct live_job *live, const char *news);
/* The same, however many warnings it has had. */
void health_insist(struct live_job *live, const char *news);
/* If it has a warning that starts so, takes that back and tells it the `news`, which may be NULL. */
void health_withdraw(struct live_job *live, const char *start, const char *news);
