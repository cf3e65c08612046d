/*
 * Time limits, waits and graces are reckoned from dates in a job's record. When the machine's clock is set,
 * those of every live job are moved by as much, so that no job seems to have run or waited for longer than it
 * has. A booking is for a date, and stays.
 */
#pragma once

#include "daemon/daemon.h"

/* Once the jobs are loaded: follows a clock that was set while no daemon ran, within one boot. */
void dates_start(struct daemon *daemon);
/* Before anything that reads the date. */
void dates_follow_clock(struct daemon *daemon);
/* In the same commit as the jobs. */
void dates_write(const struct daemon *daemon);
