/*
 * What the modules have said of a container, kept until it has run. A container gets only what some module
 * has left it, so one that no module has heard of gets nothing.
 */
#pragma once

#include "agent/agent.h"

struct note {
    struct buffer devices; /* strings: ids */
    struct buffer denied;  /* strings: numbers */
    struct buffer cards;   /* strings: the ids of FPGAs, which are worked out; see guess_cards */
    int fd;                /* locked while the container runs */
};

#define auto_note __attribute__((cleanup(note_done)))
void note_done(struct note *note);

int notes_take_module(struct agent *agent);
/* For a launch. Gives all of its devices in `devices`. */
int notes_claim(struct agent *agent, struct note *note);
void notes_drop_claimed(const struct agent *agent, struct note *note);
void notes_drop_unused(const struct agent *agent, const char *container);
