/*
 * The groups that the NodeManager makes for a container, under its cgroups.mount-path. They may be plain
 * folders, v1 or v2. No process ever joins them, since the container gets a cgroup of allot's: they only tell
 * its size. They are removed here, because the NodeManager would wait seconds for a plain folder to empty.
 */
#pragma once

#include "common/call.h"
#include "protocol/json.h"

/* The controllers' folders, where they are missing and the NodeManager may make them. */
void cgroups_make_root(const struct buffer *cfg);
/* After each module, since some releases refuse to make a group that another handler has made. */
void cgroups_remove_for_module(const struct buffer *cfg, const struct call *call);
/* Sets `memory_mib` and `vcores` in the order, as far as the NodeManager has written them. */
void cgroups_read_size(const struct call *call, json_t *order);
void cgroups_remove_for_launch(const struct call *call);
