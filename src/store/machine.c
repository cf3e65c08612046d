/* What the store knows of the machine: the instance's settings, and the devices last seen. */
#include "base/alloc.h"
#include "store/database.h"

char *store_setting(struct store *store, const char *key)
{
    auto_reset sqlite3_stmt *row =
        database_query(store, "SELECT value FROM settings WHERE key = ?", "t", key);
    struct allot_error unused;
    char *value = NULL;

    if (database_step(store, row, &unused) > 0)
        text_assign(&value, column_text(row, 0));
    return value;
}

void store_set_setting(struct store *store, const char *key, const char *value)
{
    char *stored = store_setting(store, key);

    if (text_assign(&stored, value))
        database_write(store, database_query(store, "REPLACE INTO settings VALUES (?, ?)", "tt", key, value));
    free(stored);
}

void store_load_drain(struct store *store, struct device *device)
{
    auto_reset sqlite3_stmt *row =
        database_query(store, "SELECT reason, is_fence FROM drains WHERE device = ?", "t", device->id);
    struct allot_error unused;

    if (database_step(store, row, &unused) > 0) {
        text_assign(&device->drain_reason, column_text(row, 0));
        device->is_fenced = column_number(row, 1);
    }
}

int store_load_devices(struct store *store, struct machine *machine, struct allot_error *err)
{
    auto_reset sqlite3_stmt *row =
        database_query(store,
                       "SELECT id, name, plugin, resource, nodes, paths, shared_nodes, attributes, "
                       "bitstream, reason, is_fence"
                       " FROM devices LEFT JOIN drains ON device = id ORDER BY devices.rowid",
                       "");
    int r;

    while ((r = database_step(store, row, err)) > 0) {
        int resource = machine_ensure_resource(machine, column_text(row, 3));
        if (resource < 0)
            return error_say(err, resource, "there are more than %d resources", RESOURCES_MAX);

        struct device *device = machine_append_device(machine, column_text(row, 0));
        device->resource = (size_t)resource;
        text_assign(&device->name, column_text(row, 1));
        text_assign(&device->plugin, column_text(row, 2));
        column_copy(row, 4, &device->nodes);
        column_copy(row, 5, &device->paths);
        column_copy(row, 6, &device->shared_nodes);
        column_copy(row, 7, &device->attributes);
        column_copy(row, 8, &device->bitstream);
        text_assign(&device->drain_reason, column_text(row, 9));
        device->is_fenced = column_number(row, 10);
    }
    return r;
}

void store_save_devices(struct store *store, const struct machine *machine)
{
    database_write(store, database_query(store, "DELETE FROM devices", ""));
    MACHINE_FOREACH_DEVICE(device, machine) {
        database_write(store, database_query(store, "INSERT INTO devices VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                                             "ttttbbbbb", device->id, device->name, device->plugin,
                                             machine->resources[device->resource].name, &device->nodes,
                                             &device->paths, &device->shared_nodes, &device->attributes,
                                             &device->bitstream));
        if (device->drain_reason)
            database_write(store,
                           database_query(store, "REPLACE INTO drains VALUES (?, ?, ?)", "tti", device->id,
                                          device->drain_reason, (uint64_t)device->is_fenced));
        else
            database_write(store,
                           database_query(store, "DELETE FROM drains WHERE device = ?", "t", device->id));
    }
}
