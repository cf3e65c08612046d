/* Event sources that are owned by one pointer each. Setting one replaces what it held. */
#pragma once

#include <systemd/sd-event.h>

void source_clear(sd_event_source **source);
void timer_set(sd_event *event, sd_event_source **source, uint64_t delay_usec,
               sd_event_time_handler_t handler, void *userdata);
/* The source takes the descriptor if `own`. */
void watch_set(sd_event *event, sd_event_source **source, int fd, uint32_t events, bool own,
               sd_event_io_handler_t handler, void *userdata);
/* A handler for a timer whose only purpose is that there should be another turn. */
int timer_only_wakes(sd_event_source *source, uint64_t usec, void *userdata);
