#include "store/database.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "store/formats.h"
#include "store/mark.h"
#include "store/soundness.h"

#include <assert.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/statvfs.h>

#define STRINGIFY(number) #number
#define TEXT_OF(number) STRINGIFY(number)

#define LOG_PAGES 512
/* With room for the commit that takes it past that, since on a full disk it cannot grow. */
#define LOG_BYTES ((LOG_PAGES + 64) * 4120)
/* Enough to end jobs with, should the disk fill. */
#define SMALL_LOG_BYTES (32 * 4120)

static int database_error(const struct store *store, struct allot_error *err)
{
    int code = sqlite3_errcode(store->db), cause = code == SQLITE_IOERR ? sqlite3_system_errno(store->db) : 0;

    error_format(err, cause, "%s: %s%s", store->path, sqlite3_errmsg(store->db),
                 code == SQLITE_CORRUPT || code == SQLITE_NOTADB ? "; " SEE_RECOVERY : "");
    return -EIO;
}

static sqlite3_stmt *cached_statement(struct store *store, const char *sql)
{
    size_t i = 0;

    while (i < STATEMENTS_MAX && store->statements[i].sql && store->statements[i].sql != sql)
        i++;
    assert(i < STATEMENTS_MAX);
    store->statements[i].sql = sql;
    if (!store->statements[i].statement)
        sqlite3_prepare_v3(store->db, sql, -1, SQLITE_PREPARE_PERSISTENT, &store->statements[i].statement,
                           NULL);
    return store->statements[i].statement;
}

sqlite3_stmt *database_query(struct store *store, const char *sql, const char *types, ...)
{
    sqlite3_stmt *statement = cached_statement(store, sql);
    va_list arguments;

    va_start(arguments, types);
    for (int i = 0; statement && types[i]; i++) {
        if (types[i] == 'i') {
            sqlite3_bind_int64(statement, i + 1, (sqlite3_int64)va_arg(arguments, uint64_t));
        } else if (types[i] == 'r') {
            sqlite3_bind_double(statement, i + 1, va_arg(arguments, double));
        } else if (types[i] == 't') {
            sqlite3_bind_text(statement, i + 1, va_arg(arguments, const char *), -1, SQLITE_STATIC);
        } else {
            const struct buffer *buffer = va_arg(arguments, const struct buffer *);
            sqlite3_bind_blob64(statement, i + 1, buffer->data, buffer->size, SQLITE_STATIC);
        }
    }
    va_end(arguments);
    return statement;
}

int database_step(struct store *store, sqlite3_stmt *statement, struct allot_error *err)
{
    int result = statement ? sqlite3_step(statement) : SQLITE_ERROR;

    return result == SQLITE_ROW ? 1 : result == SQLITE_DONE ? 0 : database_error(store, err);
}

static void run_write(struct store *store, sqlite3_stmt *statement)
{
    if (!store->write_failed)
        store->write_failed = database_step(store, statement, &store->write_error) < 0;
    sqlite3_reset(statement);
}

void database_write(struct store *store, sqlite3_stmt *statement)
{
    if (statement && sqlite3_get_autocommit(store->db))
        run_write(store, cached_statement(store, "BEGIN"));
    run_write(store, statement);
}

void database_forget_contexts(struct store *store)
{
    for (size_t i = 0; i < RECENT_CONTEXTS; i++) {
        store->contexts[i].id = 0;
        buffer_clear(&store->contexts[i].credentials);
        buffer_clear(&store->contexts[i].environment);
    }
}

/* Returns whether all since the last one was kept. */
static bool count_and_commit(struct store *store)
{
    database_write(store, database_query(store, "REPLACE INTO settings VALUES ('" COMMITS_KEY "', ?)", "i",
                                         ++store->commits));
    run_write(store, cached_statement(store, "COMMIT"));

    bool is_kept = !store->write_failed;
    store->write_failed = false;
    if (is_kept)
        mark_set(store->mark_fd, store->commits);
    else
        sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
    return is_kept;
}

int store_commit(struct store *store, struct allot_error *err)
{
    if ((sqlite3_get_autocommit(store->db) && !store->write_failed) || count_and_commit(store))
        return 0;

    int r = error_say(err, EIO, "cannot write to the store: %s", store->write_error.message);
    database_forget_contexts(store);
    /* If only the sync failed, the commit is whole in the log, and a crash would bring to life the jobs that
     * are now refused. An empty commit overwrites it, whether or not that can be synced. */
    count_and_commit(store);
    /* After a checkpoint the log is overwritten from its start, which needs no new space. */
    sqlite3_wal_checkpoint(store->db, NULL);
    return r;
}

uint64_t column_number(sqlite3_stmt *row, int column)
{
    return (uint64_t)sqlite3_column_int64(row, column);
}

const char *column_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

void column_copy(sqlite3_stmt *row, int column, struct buffer *buffer)
{
    const void *data = sqlite3_column_blob(row, column);

    buffer_assign(buffer, data, (size_t)sqlite3_column_bytes(row, column));
}

static int check_format(struct store *store, uint64_t *ret_format, struct allot_error *err)
{
    auto_reset sqlite3_stmt *row = database_query(
        store, "SELECT application_id, user_version FROM pragma_application_id, pragma_user_version", "");
    int r = database_step(store, row, err);
    if (r < 0)
        return r;

    *ret_format = column_number(row, 1);
    if (column_number(row, 0) != APPLICATION_ID || *ret_format == 0)
        return error_say(err, EINVAL, "%s is damaged, or is not allot's; " SEE_RECOVERY, store->path);
    if (*ret_format > FORMAT_VERSION)
        return error_say(err, EINVAL, "%s has format %s, and this release reads up to %d; upgrade allot",
                         store->path, column_text(row, 1), FORMAT_VERSION);
    return 0;
}

static int execute(struct store *store, const char *sql, struct allot_error *err)
{
    return sqlite3_exec(store->db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : database_error(store, err);
}

/* In one transaction, so that a crash leaves the old format or the new. */
static int upgrade(struct store *store, uint64_t format, struct allot_error *err)
{
    int r = execute(store, "BEGIN", err);

    for (; r == 0 && format < FORMAT_VERSION; format++)
        r = execute(store, format_steps[format], err);
    if (r == 0)
        r = execute(store,
                    "PRAGMA application_id = " TEXT_OF(APPLICATION_ID) ";"
                                                                       "PRAGMA user_version = " TEXT_OF(
                                                                           FORMAT_VERSION) "; COMMIT",
                    err);
    if (r == 0)
        sqlite3_wal_checkpoint(store->db, NULL);
    return r;
}

/* A sync that extends a file takes twice as long as one that overwrites it. Zeros are never a valid frame. */
static void extend_log(struct store *store)
{
    static const char zeros[4096];
    sqlite3_file *log = NULL;
    sqlite3_int64 size;
    struct statvfs disk;

    /* A new store has no log until it is read. */
    sqlite3_exec(store->db, "PRAGMA user_version", NULL, NULL, NULL);
    sqlite3_file_control(store->db, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
    if (!log || !log->pMethods || log->pMethods->xFileSize(log, &size) != SQLITE_OK ||
        statvfs(store->path, &disk) < 0)
        return;

    int wanted = (uint64_t)disk.f_bavail * disk.f_frsize < AMPLE_DISK_BYTES ? SMALL_LOG_BYTES : LOG_BYTES;
    /* A clean stop removes the log, and its room may have been taken since. */
    if (wanted < LOG_BYTES && size < LOG_BYTES && reserve_release(store, LOG_BYTES + GROWTH_BYTES))
        wanted = LOG_BYTES;
    while (size < wanted && log->pMethods->xWrite(log, zeros, sizeof zeros, size) == SQLITE_OK)
        size += sizeof zeros;
    log->pMethods->xSync(log, SQLITE_SYNC_NORMAL);
}

static int connect_to_file(struct store *store, const char *path, struct allot_error *err)
{
    return sqlite3_open_v2(path, &store->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) == SQLITE_OK
               ? 0
               : database_error(store, err);
}

/* Under another name until it is whole, so that an empty store is never of our own making. */
static int create_database(struct store *store, struct allot_error *err)
{
    auto_free char *draft = must_format("%s.new", store->path);

    /* It holds users' environments, and SQLite gives its log the same mode. */
    int fd = open(draft, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_set(err, errno, "%s", draft);
    close(fd);

    int r = connect_to_file(store, draft, err);
    if (r == 0)
        r = execute(store, "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = FULL", err);
    if (r == 0)
        r = upgrade(store, 0, err);
    sqlite3_close(take_pointer(&store->db));
    /* SQLite syncs the directory when it makes the log. */
    return r == 0 && rename(draft, store->path) < 0 ? error_set(err, errno, "%s", store->path) : r;
}

static int open_database(struct store *store, struct allot_error *err)
{
    int r = soundness_check_files(store, err);
    if (r == 0)
        r = create_database(store, err);
    if (r >= 0)
        r = connect_to_file(store, store->path, err);
    if (r < 0)
        return r;

    /* Closing would fold a damaged log into the store and delete it, which leaves nothing to repair from. */
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);

    uint64_t format = 0;
    int growth = GROWTH_BYTES;
    r = execute(store, "PRAGMA locking_mode = EXCLUSIVE", err);
    if (r == 0)
        r = check_format(store, &format, err);
    if (r == 0)
        r = soundness_check_content(store, format, err);
    if (r == 0)
        r = execute(
            store,
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = " TEXT_OF(
                LOG_PAGES),
            err);
    sqlite3_file_control(store->db, "main", SQLITE_FCNTL_CHUNK_SIZE, &growth);
    if (r == 0 && format < FORMAT_VERSION)
        r = upgrade(store, format, err);
    if (r < 0)
        return r;

    store->mark_fd = mark_open(store->mark_path);
    extend_log(store);
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    return 0;
}

int store_open(const char *directory, struct store **ret_store, struct allot_error *err)
{
    struct store *store = must_calloc(1, sizeof *store);

    store->path = must_format("%s/" STORE_FILE, directory);
    store->log_path = must_format("%s-wal", store->path);
    store->mark_path = must_format("%s/" MARK_FILE, directory);
    store->mark_fd = -1;
    int r = open_database(store, err);
    if (r < 0) {
        store_close(store);
        return error_wrap(err, r, "cannot open the store");
    }
    *ret_store = store;
    return 0;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    for (size_t i = 0; i < STATEMENTS_MAX; i++)
        sqlite3_finalize(store->statements[i].statement);
    sqlite3_close(store->db);
    /* The log is removed only once all of it is in the store. */
    if (store->mark_fd >= 0 && access(store->log_path, F_OK) < 0)
        mark_set_closed(store->mark_fd);
    close_fd(&store->mark_fd);
    database_forget_contexts(store);
    free(store->path);
    free(store->log_path);
    free(store->mark_path);
    free(store);
}
