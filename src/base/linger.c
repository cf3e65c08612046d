#include "base/linger.h"

#include "base/socket.h"

#include <signal.h>
#include <sys/time.h>

/* It repeats, since a tick may come before the wait has begun; but slowly, or a process that is being traced
 * would do nothing but take signals. */
#define FIRST_TICK_USEC 250
#define TICK_USEC 20000

static void on_tick(int number)
{
}

void linger_init(void)
{
    sigset_t alarm;

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART}, NULL);
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarm, NULL);
}

void linger_forbid(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){{0, TICK_USEC}, {0, FIRST_TICK_USEC}}, NULL);
}

void linger_allow(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){}, NULL);
}

void linger_close_fds(int *fds, size_t n_fds)
{
    size_t first = 0;

    while (first < n_fds && fds[first] < 0)
        first++;
    if (first == n_fds)
        return;
    linger_forbid();
    close_fds(fds, n_fds);
    linger_allow();
}
