/* What the store knows of the machine: the instance's settings, and the devices last seen. */
#include "base/alloc.h"
#include "store/database.h"

static char *lookup(struct store *store, const char *sql, const char *key)
{
    auto_reset sqlite3_stmt *row = database_query(store, sql, "t", key);
    struct allot_error unused;
    char *value = NULL;

    if (database_step(store, row, &unused) > 0)
        text_assign(&value, column_text(row, 0));
    return value;
}

char *store_setting(struct store *store, const char *key)
{
    return lookup(store, "SELECT value FROM settings WHERE key = ?", key);
}

void store_set_setting(struct store *store, const char *key, const char *value)
{
    char *stored = store_setting(store, key);

    if (text_assign(&stored, value))
        database_write(store, database_query(store, "REPLACE INTO settings VALUES (?, ?)", "tt", key, value));
    free(stored);
}

char *store_drain_reason(struct store *store, const char *device_id)
{
    return lookup(store, "SELECT reason FROM drains WHERE device = ?", device_id);
}

int store_load_devices(struct store *store, struct machine *machine, struct allot_error *err)
{
    auto_reset sqlite3_stmt *row =
        database_query(store,
                       "SELECT id, name, plugin, resource, nodes, paths, reason FROM devices"
                       " LEFT JOIN drains ON device = id ORDER BY devices.rowid",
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
        text_assign(&device->drain_reason, column_text(row, 6));
    }
    return r;
}

void store_save_devices(struct store *store, const struct machine *machine)
{
    database_write(store, database_query(store, "DELETE FROM devices", ""));
    MACHINE_FOREACH_DEVICE(device, machine) {
        database_write(store, database_query(store, "INSERT INTO devices VALUES (?, ?, ?, ?, ?, ?)", "ttttbb",
                                             device->id, device->name, device->plugin,
                                             machine->resources[device->resource].name, &device->nodes,
                                             &device->paths));
        if (device->drain_reason)
            database_write(store, database_query(store, "REPLACE INTO drains VALUES (?, ?)", "tt", device->id,
                                                 device->drain_reason));
        else
            database_write(store,
                           database_query(store, "DELETE FROM drains WHERE device = ?", "t", device->id));
    }
}
