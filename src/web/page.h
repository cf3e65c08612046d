/* The files in page/, which are built into the program. */
#pragma once

struct page_file {
    const char *name;
    const void *text;
};

/* Ends in one with no name. */
extern const struct page_file page_files[];
