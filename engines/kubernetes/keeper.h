/*
 * Keeps allotd's claims in step with the kubelet's containers. A container starts only when its claim holds
 * its devices and no other container has them, and a claim ends only when the kubelet and the kernel agree
 * that its container has gone. Each round reads all three afresh, so any of them, or the plugin, may restart
 * at any time.
 */
#pragma once

#include "offers.h"

void keeper_start(struct node *node);
/* Answers a PreStartContainer call, when the container may start or it is clear why not. */
void keeper_await_start(struct offer *offer, struct grpc_call *call, char *const *ids, size_t n_ids);
/* Any claim on the device is now an earlier pod's, even if the new one has the same name. */
void keeper_note_allocation(struct node *node, const char *id);
