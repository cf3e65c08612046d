/*
 * All of the daemon's state. It is one thread on one event loop. Handlers change what is in memory and mark
 * it unsaved; at the end of each turn one commit saves it all, and only then do jobs start and replies go
 * out.
 */
#pragma once

#include "config/config.h"
#include "daemon/logs.h"
#include "isolate/tree.h"
#include "sched/scheduler.h"
#include "store/store.h"

#include <limits.h>
#include <systemd/sd-event.h>

struct bitstream_use;
struct chore;
struct connection;
struct logins;
struct lessee;
struct lookout;
struct plugin;
struct programming;
struct reload;
struct shim;
struct staging;
struct sweep;
struct user_load;

enum job_phase {
    PHASE_QUEUED,
    PHASE_PREPARING, /* it holds its devices, and their plugins are being asked */
    PHASE_STARTING,  /* recorded as running, but not until that is saved may it run */
    PHASE_RUNNING,
    PHASE_RELEASING, /* it has ended, or is being rolled back to wait again */
    PHASE_FINISHED,  /* to be forgotten once saved */
};

/* How long a job's devices have been unused. The last two are uptimes, or 0. */
struct idle_spell {
    uint64_t started_usec; /* the job's, and the size of its `held`, when this began */
    size_t held_size;
    uint64_t since_usec, warned_usec;
};

/* A job that is waiting, running or still giving things back. All others are only in the store. */
struct live_job {
    struct job job;
    struct daemon *daemon;
    struct ticket ticket;
    enum job_phase phase;
    unsigned failed_starts;
    unsigned shims_lost;
    unsigned hooks_running;
    size_t units; /* what it counts as among its owner's unfinished jobs */

    bool unsaved;
    bool discarded; /* its submission was refused, so it must never be saved */
    bool announced; /* its end has been told to those who waited */
    bool charged;   /* its countable resources are in the ledger */
    bool was_staged;
    bool left_no_trace; /* it is known not to have run on the devices that it holds */
    bool has_cgroup;
    bool is_evicted; /* the kernel has said that its cgroup is empty */
    bool amended;    /* its shim and cgroup must be brought up to date once it is saved */
    bool timed_out;  /* a lease that is being ended for that */

    struct job_command *command; /* only until it is first saved */
    struct shim *shim;
    struct staging *staging;
    struct sweep *sweep;
    struct buffer dependants;        /* of uint64_t: the jobs that wait for it to end */
    uint64_t repeats_id;             /* the job that it runs again, until that is saved */
    struct programming *programming; /* while its cards are being readied */
    struct buffer refusals; /* strings: the id of each card that would not take its bitstream, and why */
    struct idle_spell idle;
    int lifeline_fd;
    sd_event_source *timer;
    uint64_t kill_at_usec;    /* a lease that has been sent TERM */
    sd_event_source *process; /* a lease's holder */
    sd_event_source *emptying;
    struct connection *callers; /* awaiting a reply that concerns it */

    struct live_job *next_unsaved;
    UT_hash_handle hh;
};

struct server {
    char *path;
    bool made_socket; /* or else it is systemd's, and stays for the next daemon */
    sd_event_source *listener;
    sd_event_source *accept_timer;
    struct connection *connections;
    struct connection *parked;        /* whose calls are tried again after each turn */
    struct connection *awaiting_save; /* whose replies are ready */
    struct connection *awaiting_all;  /* in WaitAll */
    struct connection *awaiting_reload;
    struct connection *watchers;
    struct user_load *loads;
    struct user_load *busy_users; /* who have a line */
    size_t connections_per_user;
    bool is_open;
};

struct shim_pool {
    char program[PATH_MAX];
    char *cgroup_procs; /* where a new shim moves itself, or NULL */
    struct shim *idle;
    struct shim *finished; /* whose reports are not saved yet */
};

struct daemon {
    sd_event *event;
    struct config *config;
    struct config *first_config; /* which the plugins keep using */
    char *config_path;           /* absolute; NULL if there is nowhere to reload from */
    char plugin_directory[PATH_MAX];
    struct reload *reload;
    sd_event_source *reload_done, *reload_timer;
    bool is_private;
    bool stopping;
    struct allot_error fatal; /* why, if it is stopping on an error */

    char *state_directory;
    int lock_fd;
    struct logs logs;
    struct store *store;
    bool devices_unsaved;
    struct live_job *unsaved;
    bool store_failing;
    uint64_t stored_bytes, replenish_at_bytes; /* of new jobs, since the start */
    int64_t boot_date_usec;                    /* by the clock that the live jobs' dates go by */
    bool boot_date_unsaved;
    sd_event_source *save_timer;
    sd_event_source *retry_timer; /* for a parked call that no event would wake */

    bool enforced;
    char *not_enforced; /* why not */
    struct tree tree;
    struct buffer managed_nodes; /* of struct node_range */
    struct logins *logins;

    struct machine machine;
    char plugin_host[PATH_MAX];
    struct plugin *plugins[PLUGINS_MAX];
    size_t n_plugins;
    sd_event_source *hotplug;
    struct lookout *lookout; /* NULL until a device needs watching */
    struct lessee *lessees;  /* by pid */
    sd_event_source *idle_timer;
    struct chore *chores;
    uint64_t n_chores_begun;
    struct bitstream_use *bitstreams; /* those of the live jobs */
    struct buffer numa_nodes;         /* of numa.c's own */

    struct live_job *jobs; /* by id */
    uint64_t last_job_id;
    struct scheduler *scheduler;
    sd_event_source *reclaim_timer;
    struct live_job *staged; /* the waiting job whose process is ready */
    struct buffer pool_line; /* of uint64_t: the pools' waiting jobs, and perhaps some that no longer wait */
    struct buffer retried_tokens; /* strings: those of the latest calls that were retries */
    bool may_have_stray_pins;     /* a waiting job may name a device that has changed pools */
    struct buffer endings;        /* of dependencies.c's own */
    struct buffer bookings;       /* of struct live_job *: those that have not begun */
    sd_event_source *booking_timer;
    bool should_schedule;
    char *stall; /* a shortage that has paused all starts */
    sd_event_source *stall_timer;

    struct history *history;
    struct retention *retention;
    struct told *told; /* only while there are watchers */

    struct shim_pool shims;
    struct server server;
};

#define DAEMON_FOREACH_JOB(live, daemon)                                                                     \
    for (struct live_job *live = (daemon)->jobs; live; live = live->hh.next)
