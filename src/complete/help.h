/* What a command takes, read from its own --help, so that completions cannot fall behind it. */
#pragma once

#include "base/buffer.h"

struct flag {
    char name[48];  /* "--gpus" */
    char letter;    /* or 0 */
    char value[48]; /* "FILE", or empty for a switch */
    char description[160];
};

/* One way to call the command: a line such as "allot fence off|status [--json]". */
struct form {
    struct buffer arguments; /* strings: "off|status", "ID...", "COMMAND..." */
    struct buffer flags;     /* strings: the names of those that it mentions */
};

struct help {
    struct buffer flags;
    struct buffer forms;
};

#define auto_help __attribute__((cleanup(help_done)))

void help_done(struct help *help);

/* Fills in pairs of a command's name and summary. */
void help_list_commands(struct buffer *commands);
void help_read(const char *command, struct help *help);
/* The same two, from what `allot help` has printed, which they cut up. It may be NULL. */
void help_parse_commands(char *text, struct buffer *commands);
void help_parse(const char *command, char *text, struct help *help);

/* By "--name" or "-n". */
const struct flag *help_find_flag(const struct help *help, const char *word, size_t length);
