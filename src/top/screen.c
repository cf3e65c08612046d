#include "top/screen.h"

#include "base/cleanup.h"
#include "base/file.h"

#include <curses.h>
#include <signal.h>
#include <term.h>
#include <termios.h>

/* term.h names a capability so. */
#undef lines

#define CONTROL(letter) ((letter) & 0x1F)
#define ESCAPE_DELAY_MSEC 50
#define DEFAULT_COLOUR (-1)

struct look {
    short text, back;
    attr_t in_colour, in_mono;
};

/* The basic colours, which follow the terminal's own theme, light or dark. */
static const struct look looks[] = {
    [STYLE_PLAIN] = {DEFAULT_COLOUR, DEFAULT_COLOUR},
    [STYLE_FAINT] = {DEFAULT_COLOUR, DEFAULT_COLOUR, A_DIM},
    [STYLE_STRONG] = {DEFAULT_COLOUR, DEFAULT_COLOUR, A_BOLD, A_BOLD},
    [STYLE_GOOD] = {COLOR_GREEN, DEFAULT_COLOUR},
    [STYLE_ACTIVE] = {COLOR_CYAN, DEFAULT_COLOUR},
    [STYLE_WARNING] = {COLOR_YELLOW, DEFAULT_COLOUR},
    [STYLE_BAD] = {COLOR_RED, DEFAULT_COLOUR, A_BOLD, A_BOLD},
    [STYLE_SPECIAL] = {COLOR_MAGENTA, DEFAULT_COLOUR},
    [STYLE_TITLE] = {COLOR_BLACK, COLOR_GREEN, A_NORMAL, A_REVERSE},
    [STYLE_HEADING] = {COLOR_CYAN, DEFAULT_COLOUR, A_BOLD | A_UNDERLINE, A_UNDERLINE},
    [STYLE_FOCUS] = {COLOR_BLACK, COLOR_CYAN, A_NORMAL, A_REVERSE},
    [STYLE_ALARM] = {COLOR_WHITE, COLOR_RED, A_BOLD, A_REVERSE | A_BOLD},
};

static SCREEN *screen;
static bool is_in_colour;
/* For the signal handler, which may not call ncurses. */
static struct termios original_modes;
static struct buffer farewell;

static void restore_and_die(int number)
{
    fd_write_all(STDOUT_FILENO, farewell.data, farewell.size);
    tcsetattr(STDOUT_FILENO, TCSANOW, &original_modes);
    raise(number);
}

static const char *capability(const char *name)
{
    const char *text = tigetstr(name);

    return text && (intptr_t)text != -1 ? text : "";
}

static void catch_fatal_signals(void)
{
    static const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGILL,  SIGABRT, SIGBUS,  SIGFPE,
                                  SIGUSR1, SIGSEGV, SIGUSR2, SIGPIPE, SIGALRM, SIGTERM, SIGXCPU};

    for (size_t i = 0; i < ELEMENTS(numbers); i++) {
        struct sigaction action = {.sa_handler = restore_and_die, .sa_flags = SA_RESETHAND}, before;

        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(numbers[i], &action, NULL);
    }
}

static void prepare_farewell(void)
{
    static const char *const names[] = {"sgr0", "cnorm", "rmkx", "rmcup"};

    /* What follows a dollar sign is a delay for a slow line, and not to be sent. */
    for (size_t i = 0; i < ELEMENTS(names); i++)
        buffer_append(&farewell, capability(names[i]), strcspn(capability(names[i]), "$"));
}

static void choose_colours(void)
{
    const char *refusal = getenv("NO_COLOR");

    is_in_colour =
        !(refusal && *refusal) && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (size_t i = 0; is_in_colour && i < ELEMENTS(looks); i++)
        init_pair((short)(i + 1), looks[i].text, looks[i].back);
}

static bool can_place_cursor(void)
{
    int status;
    bool can = setupterm(NULL, STDOUT_FILENO, &status) == OK && *capability("cup");

    del_curterm(cur_term);
    return can;
}

bool screen_open(void)
{
    if (!isatty(STDIN_FILENO) || tcgetattr(STDOUT_FILENO, &original_modes) < 0 || !can_place_cursor())
        return false;

    /* These would pin the size. */
    unsetenv("COLUMNS");
    unsetenv("LINES");
    /* First, or ncurses takes two of them for itself. */
    catch_fatal_signals();
    screen = newterm(NULL, stdout, stdin);
    if (!screen)
        return false;

    prepare_farewell();
    choose_colours();
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    set_escdelay(ESCAPE_DELAY_MSEC);
    return true;
}

void screen_close(void)
{
    endwin();
    delscreen(take_pointer(&screen));
}

int screen_width(void)
{
    return COLS;
}

int screen_height(void)
{
    return LINES;
}

void screen_show(const struct frame *frame)
{
    int row = 0;

    erase();
    VECTOR_FOREACH(const struct line, line, &frame->lines) {
        if (move(row++, 0) == ERR)
            break;
        VECTOR_FOREACH(const struct span, span, &line->spans) {
            const struct look *look = &looks[span->style];

            attr_set(is_in_colour ? look->in_colour : look->in_mono,
                     (short)(is_in_colour ? span->style + 1 : 0), NULL);
            addstr(span->text);
        }
    }
    refresh();
}

enum key screen_read_key(void)
{
    static const int bindings[][4] = {
        [PRESSED_NOTHING] = {ERR},
        [PRESSED_QUIT] = {'q', 'Q'},
        [PRESSED_NEXT_LIST] = {'\t'},
        [PRESSED_PREVIOUS_LIST] = {KEY_BTAB},
        [PRESSED_UP] = {KEY_UP, 'k'},
        [PRESSED_DOWN] = {KEY_DOWN, 'j'},
        [PRESSED_PAGE_UP] = {KEY_PPAGE, 'b'},
        [PRESSED_PAGE_DOWN] = {KEY_NPAGE, ' '},
        [PRESSED_HOME] = {KEY_HOME, 'g'},
        [PRESSED_END] = {KEY_END, 'G'},
    };
    int code = getch();

    if (code == CONTROL('L'))
        clearok(curscr, TRUE);
    for (size_t key = 0; key < ELEMENTS(bindings); key++)
        for (const int *bound = bindings[key]; *bound; bound++)
            if (*bound == code)
                return (enum key)key;
    return PRESSED_OTHER;
}
