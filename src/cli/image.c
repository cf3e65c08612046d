#include "cli/image.h"

#include "base/cleanup.h"
#include "base/places.h"
#include "base/spawn.h"

#include <ctype.h>

#define IMAGE_NAME_MAX_BYTES 1024

static int check_name(const char *name, struct allot_error *err)
{
    bool is_word = isalnum((unsigned char)name[0]);

    if (strlen(name) > IMAGE_NAME_MAX_BYTES)
        return error_say(err, EINVAL, "--image: a name is up to %d bytes long", IMAGE_NAME_MAX_BYTES);
    for (const char *letter = name; *letter; letter++)
        is_word &= isgraph((unsigned char)*letter) != 0;
    return is_word
               ? 0
               : error_say(err, EINVAL, "--image: '%s' is not an image's name, such as ubuntu:24.04", name);
}

static int find_engine(const char *name, char **ret_path, struct allot_error *err)
{
    bool is_named = name && *name;

    *ret_path = is_named ? find_program(name) : find_program("podman") ?: find_program("docker");
    if (*ret_path)
        return 0;
    return is_named ? error_say(err, ENOENT, "cannot find the container engine '%s'", name)
                    : error_say(err, ENOENT, "--image needs podman or Docker, and neither is in PATH");
}

int image_wrap_command(struct image_flags *image, char *const **argv, struct allot_error *err)
{
    auto_free char *engine = nullptr;
    char program[PATH_MAX];

    if (!image->name)
        return image->engine || image->options.size > 0
                   ? error_say(err, EINVAL, "--engine and --engine-option go with --image")
                   : 0;

    int r = check_name(image->name, err);
    if (r == 0)
        r = find_engine(image->engine ?: getenv("ALLOT_ENGINE"), &engine, err);
    if (r == 0)
        r = installed_path(CONTAINER_PROGRAM, program, err);
    if (r < 0)
        return r;

    strings_add(&image->words, program);
    strings_add(&image->words, engine);
    strings_add(&image->words, image->name);
    STRINGS_FOREACH(option, &image->options)
        buffer_printf(&image->words, "--option=%s%c", option, '\0');
    strings_add(&image->words, "--");
    for (char *const *word = *argv; *word; word++)
        strings_add(&image->words, *word);
    *argv = image->argv = strings_array(&image->words);
    return 0;
}

void image_flags_done(struct image_flags *image)
{
    buffer_clear(&image->options);
    buffer_clear(&image->words);
    free((void *)image->argv);
}
