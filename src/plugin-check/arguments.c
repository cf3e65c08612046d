#include "plugin-check/arguments.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/places.h"
#include "protocol/json.h"

#include <fnmatch.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define SCRIPT_RESOURCE "device"

static int add_value(json_t *entry, const char *key, const char *value, struct allot_error *err)
{
    if (!json_object_get(entry, key))
        json_object_set_new(entry, key, json_array());
    if (json_array_append_new(json_object_get(entry, key), json_string(value)) < 0)
        return error_say(err, EINVAL, "%s=%s is not UTF-8, as a config must be", key, value);
    return 0;
}

static int add_plugin(json_t *entry, const char *word, const char *directory, struct allot_error *err)
{
    struct stat status;

    if (!strchr(word, '/'))
        return add_value(entry, "plugin", word, err);
    if (stat(word, &status) < 0)
        return error_set(err, errno, "cannot find %s", word);
    if (!S_ISREG(status.st_mode))
        return error_say(err, EINVAL, "%s is not a file", word);
    if (fnmatch("*.so?(.+([0-9.]))", word, FNM_EXTMATCH) == 0) {
        auto_free char *path = word[0] == '/' ? must(strdup(word)) : must_format("%s/%s", directory, word);
        return add_value(entry, "plugin", path, err);
    }
    if (access(word, X_OK) < 0)
        return error_say(err, EACCES, "%s is neither a .so nor executable; try chmod +x", word);
    add_value(entry, "plugin", "script", err);
    return add_value(entry, "command", word, err);
}

static int add_setting(json_t *entry, const char *word, struct allot_error *err)
{
    auto_free char *key = must(strndup(word, strcspn(word, "=")));

    if (!*key || !strchr(word, '='))
        return error_say(err, EINVAL, "'%s' is not a setting; write KEY=VALUE", word);
    if (word[strlen(key) + 1] == '[' && word[strlen(word) - 1] != ']')
        return error_say(err, EINVAL, "the list in '%s' has no end; quote it whole, as in '%s=[a, b]'", word,
                         key);
    return add_value(entry, key, word + strlen(key) + 1, err);
}

static void append_json(struct buffer *text, const json_t *value)
{
    auto_free char *dumped = must(json_dumps(value, JSON_ENCODE_ANY));

    buffer_printf(text, "%s", dumped);
}

/* JSON is YAML too. */
static void write_config(json_t *entry, struct buffer *text)
{
    const char *key;
    json_t *values;

    buffer_printf(text, "devices: [{");
    json_object_foreach(entry, key, values) {
        auto_json json_t *quoted = json_string(key);
        const json_t *only = json_array_size(values) == 1 ? json_array_get(values, 0) : NULL;

        append_json(text, quoted);
        buffer_printf(text, ": ");
        if (only && json_string_value(only)[0] == '[')
            buffer_printf(text, "%s", json_string_value(only));
        else
            append_json(text, only ?: values);
        buffer_printf(text, ", ");
    }
    buffer_printf(text, "}]\n");
}

static int load_config(const struct buffer *text, struct config *config, struct allot_error *err)
{
    char plugin_directory[PATH_MAX];
    int r = installed_path(PLUGIN_DIRECTORY, plugin_directory, err);
    if (r < 0)
        return r;

    auto_close int fd = memfd_create("config", MFD_CLOEXEC);
    r = fd < 0 ? -errno : fd_write_all(fd, text->data, text->size);
    if (r < 0)
        return error_set(err, r, "cannot write the settings");

    auto_free char *path = must_format("/proc/self/fd/%d", fd);
    r = config_load(config, path, plugin_directory, err);
    if (r < 0 && strncmp(err->message, path, strlen(path)) == 0) {
        /* Its name and line would mean nothing to the caller. */
        const char *cause = err->message + strlen(path);

        cause += strspn(cause, ":0123456789 ");
        memmove(err->message, cause, strlen(cause) + 1);
    }
    return r;
}

int arguments_to_config(char *const *words, struct config *config, struct allot_error *err)
{
    auto_json json_t *entry = must(json_object());
    auto_buffer struct buffer text = {0};
    auto_free char *directory = getcwd(NULL, 0);
    if (!directory)
        return error_set(err, errno, "cannot find the current directory");

    int r = add_plugin(entry, words[0], directory, err);
    bool is_script = json_object_get(entry, "command") != NULL;
    for (char *const *word = words + 1; r == 0 && *word; word++)
        r = add_setting(entry, *word, err);
    if (r == 0 && is_script && !json_object_get(entry, "resource"))
        r = add_value(entry, "resource", SCRIPT_RESOURCE, err);
    if (r < 0)
        return r;

    write_config(entry, &text);
    r = load_config(&text, config, err);
    if (r < 0 && !strchr(words[0], '/') && access(words[0], F_OK) == 0)
        return error_wrap(err, r, "for the file in this folder, write ./%s", words[0]);
    text_assign(&config->directory, directory);
    return r;
}
