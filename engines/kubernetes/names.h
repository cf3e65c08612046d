/* What resources are called in Kubernetes. */
#pragma once

#include "node.h"

/* That the kubelet would take it as the name of an extended resource. */
int names_check(const char *name, struct allot_error *err);
/* Notes the admin's "gpu=nvidia.com/gpu". */
int names_assign(struct node *node, const char *assignment, struct allot_error *err);
/* The name for one of allot's resources. The caller's to free. */
char *names_of(const struct node *node, const char *resource);
