/* What is checked before a store is used. None of it writes, and its cost does not grow with the history. */
#pragma once

#include "store/database.h"

#define SEE_RECOVERY "see RECOVERY in allotd(8)"

/* Before SQLite sees the files, since it takes a very short one for a new store and deletes its log. Returns
 * 1 if there is a store, and 0 if there is no sign that there ever was. */
int soundness_check_files(const struct store *store, struct allot_error *err);

/* All that the live jobs and the devices depend on, besides the jobs' own rows, which recovery reads. Sets
 * `store->commits`. */
int soundness_check_content(struct store *store, uint64_t format, struct allot_error *err);
