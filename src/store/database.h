/* The SQLite plumbing that the store's files share. */
#pragma once

#include "store/store.h"

#include <sqlite3.h>

#define STATEMENTS_MAX 64
#define RECENT_CONTEXTS 16
/* Growing ahead of need lets jobs still be ended on a disk that has since filled. */
#define GROWTH_BYTES (256 * 1024)
#define AMPLE_DISK_BYTES ((uint64_t)64 << 20)
#define COMMITS_KEY "commits"

/* Successive jobs nearly always have the same environment and credentials, which are then written once. */
struct recent_context {
    uint64_t id; /* 0: an unused entry */
    struct buffer credentials;
    struct buffer environment;
};

struct store {
    char *path, *log_path, *mark_path;
    sqlite3 *db;
    int mark_fd; /* -1 until the store is known to be sound */
    uint64_t commits;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } statements[STATEMENTS_MAX];
    bool write_failed;
    struct allot_error write_error;
    struct recent_context contexts[RECENT_CONTEXTS];
    size_t next_context;
};

#define auto_reset __attribute__((cleanup(reset_statement)))

static inline void reset_statement(sqlite3_stmt **statement)
{
    sqlite3_reset(*statement);
}

/* `sql` must be a literal, since its address keys the cache. One letter of `types` for each argument: 'i'
 * uint64_t, 'r' a double, 't' a string or NULL, 'b' a struct buffer. Gives NULL on failure, which
 * database_step then reports. */
sqlite3_stmt *database_query(struct store *store, const char *sql, const char *types, ...);
/* 1 with a row, 0 at the end. */
int database_step(struct store *store, sqlite3_stmt *statement, struct allot_error *err);
/* Runs a query within the open transaction. A failure is kept for store_commit. */
void database_write(struct store *store, sqlite3_stmt *statement);
void database_forget_contexts(struct store *store);
/* Gives so much of the reserve back to the disk, if there is well over that. */
bool reserve_release(struct store *store, uint64_t bytes);

uint64_t column_number(sqlite3_stmt *row, int column);
/* Borrowed until the next step. */
const char *column_text(sqlite3_stmt *row, int column);
void column_copy(sqlite3_stmt *row, int column, struct buffer *buffer);
