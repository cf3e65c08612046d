/* The store's file is kept longer than its pages, so that it can grow on a disk that something else has
 * filled. */
#include "store/database.h"

#include <limits.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define RESERVE_BYTES ((uint64_t)16 << 20)
#define SPENT_BYTES ((uint64_t)1 << 20)
#define CHUNK_MAX_BYTES ((uint64_t)256 << 20)

struct extent {
    uint64_t file_bytes, used_bytes, spare_bytes;
};

static bool measure(struct store *store, struct extent *ret_extent)
{
    auto_reset sqlite3_stmt *row =
        database_query(store, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", "");
    struct allot_error unused;
    struct stat status;

    if (database_step(store, row, &unused) <= 0 || stat(store->path, &status) < 0)
        return false;

    /* A copy of the file may have holes. */
    uint64_t allocated = (uint64_t)MIN(status.st_size, status.st_blocks * DEV_BSIZE);
    uint64_t used = column_number(row, 0);
    *ret_extent = (struct extent){(uint64_t)status.st_size, used, allocated > used ? allocated - used : 0};
    return true;
}

uint64_t store_reserve_bytes(struct store *store)
{
    struct extent extent;

    return measure(store, &extent) ? extent.spare_bytes : 0;
}

/* Each checkpoint cuts the file back to a whole number of chunks, so the file is made one chunk. SQLite takes
 * an int, so a very large one has several, and its reserve varies. */
static void set_chunk(struct store *store, uint64_t bytes)
{
    int chunk = (int)(bytes > INT_MAX ? CHUNK_MAX_BYTES : bytes);

    sqlite3_file_control(store->db, "main", SQLITE_FCNTL_CHUNK_SIZE, &chunk);
}

bool reserve_release(struct store *store, uint64_t bytes)
{
    struct extent extent;
    if (!measure(store, &extent) || extent.spare_bytes < 2 * bytes)
        return false;

    sqlite3_file *file = NULL;
    sqlite3_file_control(store->db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    return file->pMethods->xTruncate(file, (sqlite3_int64)(extent.file_bytes - bytes)) == SQLITE_OK;
}

void store_keep_reserve(struct store *store)
{
    struct extent extent;
    struct statvfs disk;

    if (measure(store, &extent) && extent.spare_bytes < RESERVE_BYTES / 4 * 3 &&
        statvfs(store->path, &disk) == 0 && (uint64_t)disk.f_bavail * disk.f_frsize >= AMPLE_DISK_BYTES) {
        sqlite3_int64 size = (sqlite3_int64)extent.used_bytes + (sqlite3_int64)RESERVE_BYTES;

        set_chunk(store, (uint64_t)size);
        sqlite3_file_control(store->db, "main", SQLITE_FCNTL_SIZE_HINT, &size);
    }
    if (measure(store, &extent))
        set_chunk(store, extent.spare_bytes < SPENT_BYTES ? GROWTH_BYTES : extent.file_bytes);
}
