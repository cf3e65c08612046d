/* When to run `aocl diagnose`, and what it last said.
 *
 * It takes seconds and opens every card, which can make a job's own open fail. So it runs once at the start,
 * and again only when there is something to learn and no card is in use. */
#pragma once

#include "aocl/cards.h"
#include "common/fpga.h"

struct survey {
    bool has_run;
    struct buffer cards; /* of struct card */
    struct buffer nodes; /* as nodes_describe gave them then */
    int result;
    struct allot_error problem;

    /* Something did not pass. The pause between further tries doubles. */
    bool is_in_doubt;
    unsigned pause_checks;
    unsigned checks_waited;
};

/* Appends the cards as they now stand. `is_held` says that a job has one, and may be about to open it. */
int survey_check(struct survey *survey, const struct fpga_driver *driver, bool is_held, struct buffer *cards,
                 struct allot_error *err);
void survey_done(struct survey *survey);

/* For programming, which has a process of its own: waits for a running `aocl diagnose` to end, and holds off
 * the next until the descriptor is closed. That may be -1. */
int survey_hold_off(void);
