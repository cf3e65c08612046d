/* A job's members as columns, each named once. */
#pragma once

#include "store/database.h"

/* X(column, type, member). The types are those of job_rows.c. */
#define CHANGING_JOB_COLUMNS(X)                                                                              \
    X(state, STATE, state)                                                                                   \
    X(resources, DEMANDS, request)                                                                           \
    X(pins, BLOB, request.pins)                                                                              \
    X(implied_vcore, FLAG, request.implied_vcore)                                                            \
    X(conditions, BLOB, request.conditions)                                                                  \
    X(time_limit_usec, NUMBER, time_limit_usec)                                                              \
    X(submitted_usec, NUMBER, submitted_usec)                                                                \
    X(ready_usec, NUMBER, ready_usec)                                                                        \
    X(started_usec, NUMBER, started_usec)                                                                    \
    X(ended_usec, NUMBER, ended_usec)                                                                        \
    X(exit_code, INT, exit_code)                                                                             \
    X(reason, TEXT, reason)                                                                                  \
    X(warning, TEXT, warning)                                                                                \
    X(cancelling, FLAG, cancelling)                                                                          \
    X(grace_usec, NUMBER, grace_usec)                                                                        \
    X(devices, BLOB, devices)                                                                                \
    X(held, BLOB, held)                                                                                      \
    X(runtime_env, BLOB, runtime_env)                                                                        \
    X(runtime_nodes, BLOB, runtime_nodes)                                                                    \
    X(witness, TEXT, witness)                                                                                \
    X(priority, INT, priority)                                                                               \
    X(preempted_for, NUMBER, preempted_for)                                                                  \
    X(preemptions, NUMBER, preemptions)                                                                      \
    X(passed_job, NUMBER, passed_job)                                                                        \
    X(must_end_usec, NUMBER, must_end_usec)                                                                  \
    X(dependencies, BLOB, dependencies)                                                                      \
    X(starts_usec, NUMBER, starts_usec)                                                                      \
    X(attempts, NUMBER, attempts)                                                                            \
    X(tasks_made, NUMBER, tasks.made)                                                                        \
    X(tasks_done, NUMBER, tasks.done)                                                                        \
    X(tasks_failed, NUMBER, tasks.failed)

#define FIXED_JOB_COLUMNS(X)                                                                                 \
    X(id, NUMBER, id)                                                                                        \
    X(kind, KIND, kind)                                                                                      \
    X(uid, UID, uid)                                                                                         \
    X(name, TEXT, name)                                                                                      \
    X(pool, TEXT, pool)                                                                                      \
    X(queue, TEXT, queue)                                                                                    \
    X(no_borrow, FLAG, no_borrow)                                                                            \
    X(terminal, FLAG, terminal)                                                                              \
    X(spread, FLAG, request.spread)                                                                          \
    X(bitstream, BLOB, request.bitstream)                                                                    \
    X(denied_nodes, BLOB, denied_nodes)                                                                      \
    X(wait_timeout_usec, NUMBER, wait_timeout_usec)                                                          \
    X(retries, NUMBER, retries)                                                                              \
    X(retried_as, NUMBER, retried_as)                                                                        \
    X(array_id, NUMBER, array_id)                                                                            \
    X(task_id, NUMBER, task_id)                                                                              \
    X(tasks_total, NUMBER, tasks.total)                                                                      \
    X(tasks_at_once, NUMBER, tasks.most_at_once)

#define COLUMN_NAME(column, type, member) ", " #column
#define COLUMN_PLACE(column, type, member) ", ?"

/* These start with a comma, to follow a statement's other columns. */
#define CHANGING_NAMES CHANGING_JOB_COLUMNS(COLUMN_NAME)
#define CHANGING_PLACES CHANGING_JOB_COLUMNS(COLUMN_PLACE)
#define ALL_NAMES CHANGING_NAMES FIXED_JOB_COLUMNS(COLUMN_NAME)
#define ALL_PLACES CHANGING_PLACES FIXED_JOB_COLUMNS(COLUMN_PLACE)

/* Binds the statement's last places. The job must not change until it has been run. Returns the statement,
 * which may be NULL. */
sqlite3_stmt *job_row_bind(sqlite3_stmt *statement, const struct machine *machine, const struct job *job,
                           bool changing_only);
/* From a row that ends in ALL_NAMES. */
int job_row_read(sqlite3_stmt *row, struct machine *machine, struct job *job, struct allot_error *err);
