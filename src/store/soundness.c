#include "store/soundness.h"

#include "base/cleanup.h"
#include "store/mark.h"

#include <inttypes.h>
#include <sys/stat.h>

static constexpr off_t SMALLEST_PAGE_BYTES = 512;

#define ACTIVE_JOBS "jobs INDEXED BY active_jobs WHERE active"
/* This also makes SQLite follow a long value to its last page. */
#define IS_UNTERMINATED(strings) "length(" strings ") > 0 AND substr(" strings ", -1) != x'00'"

/* Each gives "ok" or nothing, unless it finds damage. */
static const struct {
    uint64_t since_format;
    const char *sql;
} checks[] = {
    {1, "PRAGMA quick_check(settings)"},
    {1, "PRAGMA quick_check(devices)"},
    {1, "PRAGMA quick_check(drains)"},
    {1, "PRAGMA quick_check(usage)"},
    {1, "SELECT id FROM " ACTIVE_JOBS " AND " IS_UNTERMINATED("argv")},
    {1, "SELECT id FROM contexts WHERE id IN (SELECT context FROM " ACTIVE_JOBS
        ") AND " IS_UNTERMINATED("environment")},
    {2, "SELECT id FROM arrays WHERE id IN (SELECT id FROM " ACTIVE_JOBS ") AND " IS_UNTERMINATED("lines")},
};

int soundness_check_files(const struct store *store, struct allot_error *err)
{
    struct stat status;

    if (stat(store->path, &status) == 0)
        return status.st_size >= SMALLEST_PAGE_BYTES
                   ? 1
                   : error_say(err, EIO, "%s is empty or cut short; " SEE_RECOVERY, store->path);
    if (errno != ENOENT)
        return error_set(err, errno, "%s", store->path);

    /* A link to a disk that is not mounted is such a sign too. */
    for (const char *const *sign = (const char *[]){store->log_path, store->mark_path, store->path, nullptr};
         *sign; sign++)
        if (lstat(*sign, &status) == 0)
            return error_say(err, EIO, "%s is missing, but %s shows that there was one; " SEE_RECOVERY,
                             store->path, basename(*sign));
    return 0;
}

static void finalize_statement(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}

static int run_check(struct store *store, const char *sql, struct allot_error *err)
{
    [[gnu::cleanup(finalize_statement)]] sqlite3_stmt *row = nullptr;

    sqlite3_prepare_v2(store->db, sql, -1, &row, nullptr);
    int r = database_step(store, row, err);
    if (r > 0 && strcmp(column_text(row, 0) ?: "", "ok") != 0)
        return error_say(err, EIO, "%s is damaged; " SEE_RECOVERY, store->path);
    return r < 0 ? r : 0;
}

/* SQLite notices whole pages that are missing, but reads the rest of a partial one as zeros. */
static int check_length(struct store *store, struct allot_error *err)
{
    auto_reset sqlite3_stmt *row =
        database_query(store, "SELECT page_size, page_count FROM pragma_page_size, pragma_page_count", "");
    struct stat status;

    int r = database_step(store, row, err);
    if (r <= 0 || stat(store->path, &status) < 0)
        return r < 0 ? r : 0;

    uint64_t size = (uint64_t)status.st_size, page_size = column_number(row, 0);
    if (size % page_size != 0 && size < page_size * column_number(row, 1))
        return error_say(err, EIO, "%s is cut short; " SEE_RECOVERY, store->path);
    return 0;
}

static int check_commits(struct store *store, struct allot_error *err)
{
    auto_free char *counted = store_setting(store, COMMITS_KEY);
    uint64_t marked;

    mark_read(store->mark_path, &marked);
    store->commits = strtoull(counted ?: "0", nullptr, 10);
    if (store->commits >= marked)
        return 0;
    return error_say(err, EIO,
                     "%s lacks its last %" PRIu64
                     " commits, because %s is missing or damaged or the store is an "
                     "older copy; " SEE_RECOVERY,
                     store->path, marked - store->commits, basename(store->log_path));
}

int soundness_check_content(struct store *store, uint64_t format, struct allot_error *err)
{
    int r = check_length(store, err);

    for (size_t i = 0; r == 0 && i < ELEMENTS(checks); i++)
        if (format >= checks[i].since_format)
            r = run_check(store, checks[i].sql, err);
    return r < 0 ? r : check_commits(store, err);
}
