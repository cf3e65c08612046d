#include "store/database.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "store/formats.h"

#include <assert.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/statvfs.h>

#define STRINGIFY(number) #number
#define TEXT_OF(number) STRINGIFY(number)

/* Growing ahead of need lets jobs still be ended on a disk that has since filled. */
#define GROWTH_BYTES (256 * 1024)

#define LOG_PAGES 512
#define LOG_BYTES ((LOG_PAGES + 16) * 4120)
#define AMPLE_DISK_BYTES ((uint64_t)64 << 20)

static int database_error(const struct store *store, struct allot_error *err)
{
    int cause = sqlite3_errcode(store->db) == SQLITE_IOERR ? sqlite3_system_errno(store->db) : 0;

    error_format(err, cause, "%s: %s", store->path, sqlite3_errmsg(store->db));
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

int store_commit(struct store *store, struct allot_error *err)
{
    if (!sqlite3_get_autocommit(store->db))
        run_write(store, cached_statement(store, "COMMIT"));
    if (!store->write_failed)
        return 0;

    store->write_failed = false;
    database_forget_contexts(store);
    sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
    /* After a checkpoint the log is overwritten from its start, which needs no new space. */
    sqlite3_wal_checkpoint(store->db, NULL);
    return error_say(err, EIO, "cannot write to the store: %s", store->write_error.message);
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
    auto_reset sqlite3_stmt *row =
        database_query(store,
                       "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
                       " FROM pragma_application_id, pragma_user_version",
                       "");
    int r = database_step(store, row, err);
    if (r < 0)
        return r;

    bool is_new = column_number(row, 0) == 0 && column_number(row, 2) == 0;
    *ret_format = is_new ? 0 : column_number(row, 1);
    if (!is_new && (column_number(row, 0) != APPLICATION_ID || *ret_format == 0))
        return error_say(err, EINVAL, "%s is not allot's", store->path);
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
static void extend_log(const struct store *store)
{
    static const char zeros[4096];
    sqlite3_file *log = NULL;
    sqlite3_int64 size;
    struct statvfs disk;

    sqlite3_file_control(store->db, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
    if (!log || !log->pMethods || log->pMethods->xFileSize(log, &size) != SQLITE_OK ||
        statvfs(store->path, &disk) < 0 || (uint64_t)disk.f_bavail * disk.f_frsize < AMPLE_DISK_BYTES)
        return;
    while (size < LOG_BYTES && log->pMethods->xWrite(log, zeros, sizeof zeros, size) == SQLITE_OK)
        size += sizeof zeros;
    log->pMethods->xSync(log, SQLITE_SYNC_NORMAL);
}

static int open_database(struct store *store, const char *path, struct allot_error *err)
{
    /* It holds users' environments, and SQLite gives its log the same mode. */
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_set(err, errno, "%s", path);
    close(fd);

    if (sqlite3_open_v2(path, &store->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        return database_error(store, err);

    uint64_t format = 0;
    int growth = GROWTH_BYTES;
    int r = execute(store, "PRAGMA locking_mode = EXCLUSIVE", err);
    if (r == 0)
        r = check_format(store, &format, err);
    if (r == 0)
        r = execute(
            store,
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = " TEXT_OF(
                LOG_PAGES),
            err);
    sqlite3_file_control(store->db, "main", SQLITE_FCNTL_CHUNK_SIZE, &growth);
    if (r == 0 && format < FORMAT_VERSION)
        r = upgrade(store, format, err);
    if (r == 0)
        extend_log(store);
    return r;
}

int store_open(const char *directory, struct store **ret_store, struct allot_error *err)
{
    struct store *store = must_calloc(1, sizeof *store);

    store->path = must_format("%s/" STORE_FILE, directory);
    int r = open_database(store, store->path, err);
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
    database_forget_contexts(store);
    free(store->path);
    free(store);
}
