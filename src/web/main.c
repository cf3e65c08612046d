/* allot-web: the page, the metrics and YARN's resource records, from a plain client of the daemon. */
#include "base/cleanup.h"
#include "base/places.h"
#include "base/text.h"
#include "cli/cli.h"
#include "web/http.h"

#include <signal.h>

struct options {
    const char *listen;
    const char *user;
    bool hides_commands;
};

static int read_options(struct cli *cli, struct options *options)
{
    static const struct option flags[] = {{"listen", required_argument, NULL, 'l'},
                                          {"user", required_argument, NULL, 'u'},
                                          {"no-commands", no_argument, NULL, 'n'},
                                          {0}};

    for (int flag; (flag = cli_next_flag(cli, ":", flags)) != -1;)
        if (flag == 'l')
            options->listen = optarg;
        else if (flag == 'u')
            options->user = optarg;
        else
            options->hides_commands = true;
    return cli_expect_arguments(cli, 0, 0, "");
}

/* A private daemon is started, as by any command. Any other may be down for now. */
static int find_socket(struct cli *cli, char ret_path[PATH_MAX])
{
    const char *chosen = getenv("ALLOT_SOCKET");
    struct places system;

    if (client_uses_private_daemon()) {
        int r = cli_connect(cli);
        if (r < 0)
            return r;
        chosen = cli->client->socket_path;
    }
    places_of_system(&system);
    snprintf(ret_path, PATH_MAX, "%s", chosen && *chosen ? chosen : system.socket);
    /* It was made with the rights that are about to be given up. */
    allot_disconnect(take_pointer(&cli->client));
    return 0;
}

static int serve_until_stopped(struct site *site, struct allot_error *err)
{
    sigset_t stops;

    /* Before the server's thread starts, so that it is this one that gets them. */
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigprocmask(SIG_BLOCK, &stops, NULL);

    if (!source_look(&site->source, SUBJECT_METRICS))
        log_line("%s: %s; the page will say so until it answers", site->source.route.socket_path,
                 site->source.outage.message);
    if (!site->listener.is_loopback)
        log_line("there is no login: whoever can reach this address sees users' and jobs' names");

    int r = http_start(site, err);
    if (r < 0)
        return r;
    puts(site->listener.url);
    fflush(stdout);
    sigwait(&stops, &(int){0});
    http_stop(site);
    return 0;
}

static int run_web(struct cli *cli)
{
    struct options options = {ADDRESS_DEFAULT};
    struct site site = {0};
    char socket_path[PATH_MAX];

    int r = read_options(cli, &options);
    if (r == 0)
        r = address_listen(options.listen, &site.listener, &cli->err);
    if (r == 0)
        r = find_socket(cli, socket_path);
    if (r == 0)
        r = privilege_drop(options.user, socket_path, &site.source.route, &cli->err);
    if (r < 0)
        return r;

    /* Arguments often carry tokens. Those who have an account here can see them anyway, with ps. */
    site.shows_commands = site.listener.is_loopback && !options.hides_commands;
    r = serve_until_stopped(&site, &cli->err);
    source_done(&site.source);
    return r;
}

static const struct command command_web = {
    "web",
    run_web,
    "Serve a live page and Prometheus metrics, read-only",
    "Usage: allot web [--listen ADDRESS:PORT] [--user USER] [--no-commands]\n\n"
    "  --listen ADDRESS:PORT  Default: " ADDRESS_DEFAULT ". A port alone is on loopback; port 0 picks one\n"
    "  --user USER            Whom root becomes once it is listening. Default: nobody\n"
    "  --no-commands          Show no command lines, as on any address but loopback\n\n"
    "It prints its URL, and runs until it is interrupted. It serves /, /metrics and\n"
    "/ws/v1/node/resources/NAME, with no login. From another machine: ssh -L 8742:localhost:8742 HOST\n",
};

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], command_web.name) == 0)
        return cli_main(&command_web, argc, argv);
    fputs("allot-web is started by allot.\n", stderr);
    return ALLOT_EXIT_FAILURE;
}
