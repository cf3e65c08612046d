/* The terminal, through ncurses. It is put back as it was however the program ends, short of SIGKILL. */
#pragma once

#include "top/frame.h"

enum key {
    PRESSED_NOTHING,
    PRESSED_OTHER, /* or the terminal changed size */
    PRESSED_QUIT,
    PRESSED_NEXT_LIST,
    PRESSED_PREVIOUS_LIST,
    PRESSED_UP,
    PRESSED_DOWN,
    PRESSED_PAGE_UP,
    PRESSED_PAGE_DOWN,
    PRESSED_HOME,
    PRESSED_END,
};

/* False if there is no terminal that can be drawn on. */
bool screen_open(void);
void screen_close(void);

int screen_width(void);
int screen_height(void);
void screen_show(const struct frame *frame);
/* Does not wait. */
enum key screen_read_key(void);
