/* Users' recent use of the queues whose order is fair. */
#include "store/database.h"

void store_visit_usage(struct store *store, usage_visitor *visit, void *userdata)
{
    auto_reset sqlite3_stmt *row =
        database_query(store, "SELECT queue, uid, recent, as_of_usec FROM usage", "");
    struct allot_error unused;

    while (database_step(store, row, &unused) > 0)
        visit(column_text(row, 0), (uid_t)column_number(row, 1),
              (struct usage){sqlite3_column_double(row, 2), column_number(row, 3)}, userdata);
}

void store_save_usage(struct store *store, const char *queue, uid_t uid, struct usage usage)
{
    database_write(store, database_query(store, "REPLACE INTO usage VALUES (?, ?, ?, ?)", "tiri", queue,
                                         (uint64_t)uid, usage.recent, usage.as_of_usec));
}
