/* The store's tables, as the steps that made them. A new store takes every step, so it cannot differ from one
 * that was upgraded. A step that has been released never changes; tests/stores has a sample of each format.
 */
#pragma once

#define APPLICATION_ID 1634495599 /* "allo" */
#define FORMAT_VERSION 2

/* BLOB lists are strings that each end in a NUL, or arrays of the model's structures. Text is whatever bytes
 * it was. */
static const char *const format_steps[FORMAT_VERSION] = {
    "CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;"
    "CREATE TABLE devices (id TEXT NOT NULL, name TEXT NOT NULL, plugin TEXT NOT NULL,"
    "  resource TEXT NOT NULL, nodes BLOB, paths BLOB);"
    "CREATE TABLE drains (device TEXT PRIMARY KEY, reason TEXT NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE usage (queue TEXT, uid INTEGER, recent REAL, as_of_usec INTEGER, PRIMARY KEY (queue, uid))"
    "  WITHOUT ROWID;"
    "CREATE TABLE contexts (id INTEGER PRIMARY KEY, credentials BLOB, environment BLOB);"
    "CREATE TABLE jobs (id INTEGER PRIMARY KEY, active INTEGER NOT NULL, state TEXT NOT NULL,"
    "  resources TEXT NOT NULL, pins BLOB, implied_vcore INTEGER, time_limit_usec INTEGER,"
    "  started_usec INTEGER, ended_usec INTEGER, exit_code INTEGER, reason TEXT, cancelling INTEGER,"
    "  grace_usec INTEGER, devices BLOB, held BLOB, runtime_env BLOB, runtime_nodes BLOB, witness TEXT,"
    "  priority INTEGER, preempted_for INTEGER, preemptions INTEGER, passed_job INTEGER,"
    "  must_end_usec INTEGER, queue TEXT NOT NULL, no_borrow INTEGER, kind TEXT NOT NULL,"
    "  uid INTEGER NOT NULL, wait_timeout_usec INTEGER, submitted_usec INTEGER, token TEXT,"
    "  context INTEGER REFERENCES contexts, directory TEXT, output TEXT, argv BLOB);"
    "CREATE INDEX active_jobs ON jobs (id) WHERE active;",

    "ALTER TABLE devices ADD shared_nodes BLOB;"
    "ALTER TABLE devices ADD attributes BLOB;"
    "ALTER TABLE devices ADD bitstream BLOB;"
    "ALTER TABLE drains ADD is_fence INTEGER;"
    "ALTER TABLE jobs ADD conditions BLOB;"
    "ALTER TABLE jobs ADD warning TEXT;"
    "ALTER TABLE jobs ADD spread INTEGER;"
    "ALTER TABLE jobs ADD name TEXT;"
    "ALTER TABLE jobs ADD pool TEXT;"
    "ALTER TABLE jobs ADD denied_nodes BLOB;"
    "ALTER TABLE jobs ADD bitstream BLOB;"
    "ALTER TABLE jobs ADD terminal INTEGER;"
    "ALTER TABLE jobs ADD starts_usec INTEGER;"
    "ALTER TABLE jobs ADD dependencies BLOB;"
    "ALTER TABLE jobs ADD retries INTEGER;"
    "ALTER TABLE jobs ADD attempts INTEGER;"
    "ALTER TABLE jobs ADD retried_as INTEGER;"
    "ALTER TABLE jobs ADD array_id INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE jobs ADD task_id INTEGER;"
    "ALTER TABLE jobs ADD tasks_total INTEGER;"
    "ALTER TABLE jobs ADD tasks_at_once INTEGER;"
    "ALTER TABLE jobs ADD tasks_made INTEGER;"
    "ALTER TABLE jobs ADD tasks_done INTEGER;"
    "ALTER TABLE jobs ADD tasks_failed INTEGER;"
    "ALTER TABLE jobs ADD ready_usec INTEGER;"
    "CREATE TABLE runs (length_class INTEGER, started_usec INTEGER, job INTEGER, ended_usec INTEGER,"
    "  uid INTEGER, share INTEGER, name TEXT, queue TEXT, state TEXT, devices BLOB,"
    "  PRIMARY KEY (length_class, started_usec, job)) WITHOUT ROWID;"
    "CREATE TABLE totals (length_usec INTEGER, start_usec INTEGER, uid INTEGER, queue TEXT, resource TEXT,"
    "  runs INTEGER, failed INTEGER, wait_seconds REAL, longest_wait_seconds REAL, held_change INTEGER,"
    "  held_delay INTEGER, watched_seconds REAL, idle_seconds REAL,"
    "  PRIMARY KEY (length_usec, start_usec, uid, queue, resource)) WITHOUT ROWID;"
    "CREATE TABLE passed_over (job INTEGER PRIMARY KEY);"
    "CREATE INDEX tasks ON jobs (array_id) WHERE array_id > 0;"
    "CREATE TABLE arrays (id INTEGER PRIMARY KEY, ranges BLOB, lines BLOB);",
};
