/* allot-top: the live view. It is a program of its own so that no other command loads ncurses. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/units.h"
#include "cli/cli.h"
#include "top/screen.h"
#include "top/view.h"

#include <locale.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#define REFRESH_USEC USEC_PER_SEC
#define SILENCE_USEC (3 * USEC_PER_SEC)
#define ONCE_PATIENCE_MSEC 10000
#define ONCE_JOBS 50
#define ONCE_WIDTH 132
#define WIDTH_MAX 1000

struct top {
    struct feed feed;
    struct view view;
    char *trouble;
    uint64_t due_usec;
};

static void note_failure(struct top *top, int code, const struct allot_error *err)
{
    bool is_down = code == -ECONNREFUSED || code == -ECONNRESET || code == -EPIPE;

    text_assign(&top->trouble,
                is_down ? "The daemon is down. Jobs run on, and this will carry on when it is back."
                        : err->message);
}

/* Everything once a second, and in between only the jobs that have been scrolled to. */
static void fetch_if_due(struct top *top)
{
    const struct window *jobs = &top->view.windows[PANEL_JOBS];
    uint64_t n_jobs = (uint64_t)screen_height();
    bool is_due = steady_usec() >= top->due_usec,
         has_moved = jobs->first != top->feed.shown.first_job || n_jobs > top->feed.n_jobs;
    struct allot_error err;

    if (top->feed.asked_usec) {
        if (is_due && steady_usec() > top->feed.asked_usec + SILENCE_USEC)
            text_assign(&top->trouble, "The daemon is not answering. This will carry on when it does.");
    } else if (is_due || (has_moved && !top->trouble)) {
        int r = feed_start(&top->feed, !is_due, jobs->first, n_jobs, &err);
        if (r < 0)
            note_failure(top, r, &err);
    }
    if (is_due)
        top->due_usec = steady_usec() + REFRESH_USEC;
}

/* Returns whether there is something new to show. */
static bool take_reply(struct top *top)
{
    struct allot_error err;
    int r = feed_read(&top->feed, &err);

    if (r < 0)
        note_failure(top, r, &err);
    else if (r > 0)
        text_assign(&top->trouble, NULL);
    return r != 0;
}

static void obey(struct view *view, enum key key)
{
    const struct window *window = &view->windows[view->focus];
    int64_t all = (int64_t)window->total;
    const int64_t moves[] = {[PRESSED_UP] = -1,
                             [PRESSED_DOWN] = 1,
                             [PRESSED_PAGE_UP] = -window->rows,
                             [PRESSED_PAGE_DOWN] = window->rows,
                             [PRESSED_HOME] = -all,
                             [PRESSED_END] = all};

    view_scroll(view, moves[key]);
    if (key == PRESSED_NEXT_LIST || key == PRESSED_PREVIOUS_LIST)
        view->focus = (view->focus + (key == PRESSED_NEXT_LIST ? 1 : PANEL_COUNT - 1)) % PANEL_COUNT;
}

static void draw(struct top *top)
{
    auto_frame struct frame frame = {screen_width()};

    view_draw(&top->view, &top->feed.shown, top->trouble, screen_height(), &frame);
    screen_show(&frame);
}

static void watch(struct top *top)
{
    for (bool has_changed = true;;) {
        if (has_changed)
            draw(top);
        fetch_if_due(top);

        struct pollfd sources[] = {{STDIN_FILENO, POLLIN}, {feed_fd(&top->feed), POLLIN}};
        has_changed = poll(sources, ELEMENTS(sources), poll_timeout(top->due_usec)) <= 0;
        if (sources[0].revents & ~POLLIN)
            return;
        if (sources[1].revents)
            has_changed = take_reply(top);
        for (enum key key; (key = screen_read_key()) != PRESSED_NOTHING; has_changed = true) {
            if (key == PRESSED_QUIT)
                return;
            obey(&top->view, key);
        }
    }
}

static int width_for_one_frame(void)
{
    struct winsize size;
    struct allot_error ignored;
    uint64_t columns = 0;

    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
        return size.ws_col;
    parse_count(getenv("COLUMNS") ?: "", &columns, &ignored);
    return columns ? (int)MIN(columns, WIDTH_MAX) : ONCE_WIDTH;
}

static int print_once(struct feed *feed, struct allot_error *err)
{
    auto_frame struct frame frame = {width_for_one_frame()};
    int r = feed_start(feed, false, 0, ONCE_JOBS, err);

    while (r == 0) {
        if (poll(&(struct pollfd){feed_fd(feed), POLLIN}, 1, ONCE_PATIENCE_MSEC) == 0)
            return error_say(err, ETIMEDOUT, "the daemon is not answering");
        r = feed_read(feed, err);
    }
    if (r < 0)
        return r;
    view_draw_whole(&feed->shown, &frame);
    frame_print(&frame);
    return 0;
}

static int show_top(struct cli *cli)
{
    struct top top = {.view.focus = PANEL_JOBS};
    int once = 0;

    cli_read_switches(cli, ":", (struct option[]){{"once", no_argument, &once, 1}, {0}});
    int r = cli_expect_arguments(cli, 0, 0, "");
    if (r < 0)
        return r;

    /* Another daemon may yet come up, but a private one that did not start will not. */
    r = cli_connect(cli);
    if (r < 0 && client_uses_private_daemon())
        return r;
    top.feed.client = take_pointer(&cli->client);

    setlocale(LC_CTYPE, "");
    top.feed.is_live = !once && screen_open();
    if (top.feed.is_live) {
        watch(&top);
        screen_close();
    }
    r = top.feed.is_live ? 0 : print_once(&top.feed, &cli->err);
    feed_done(&top.feed);
    free(top.trouble);
    return r;
}

static const struct command command_top = {
    "top",
    show_top,
    "Watch the devices, queues and jobs, live",
    "Usage: allot top [--once]\n\n"
    "  --once   Print one plain frame, with the first 50 jobs; the default without a terminal\n\n"
    "Tab chooses a list. The arrows, Page Up, Page Down, Home and End scroll it, and q quits.\n"
    "A dash is a reading that is not known. NO_COLOR turns colour off.\n",
};

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], command_top.name) == 0)
        return cli_main(&command_top, argc, argv);
    fputs("allot-top is started by allot.\n", stderr);
    return ALLOT_EXIT_FAILURE;
}
