#include "loop/events.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdlib.h>

/* These fail only when the kernel is out of memory, and a job that nothing watches would hold its devices for
 * ever. A restart recovers everything. */
static void require_source(int result)
{
    if (result < 0) {
        log_line("cannot wait for events: %s", strerror(-result));
        abort();
    }
}

void source_clear(sd_event_source **source)
{
    *source = sd_event_source_disable_unref(*source);
}

void timer_set(sd_event *event, sd_event_source **source, uint64_t delay_usec,
               sd_event_time_handler_t handler, void *userdata)
{
    source_clear(source);
    require_source(sd_event_add_time(event, source, CLOCK_MONOTONIC, steady_usec() + delay_usec,
                                     USEC_PER_MSEC, handler, userdata));
}

void watch_set(sd_event *event, sd_event_source **source, int fd, uint32_t events, bool own,
               sd_event_io_handler_t handler, void *userdata)
{
    source_clear(source);
    require_source(sd_event_add_io(event, source, fd, events, handler, userdata));
    sd_event_source_set_io_fd_own(*source, own);
}

int timer_only_wakes(sd_event_source *source, uint64_t usec, void *userdata)
{
    return 0;
}
