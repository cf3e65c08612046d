/* allot-kubernetes: the kubelet's device plugin for the devices in pool kubernetes. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/places.h"
#include "base/text.h"
#include "keeper.h"
#include "names.h"
#include "pool.h"

#include <allot/allot.h>
#include <fcntl.h>
#include <getopt.h>
#include <sys/file.h>
#include <sys/stat.h>

#define KUBELET_DIRECTORY "/var/lib/kubelet"
#define BITSTREAM_DIRECTORY "/etc/allot/bitstreams"

static const char usage[] =
    "Usage: allot-kubernetes [OPTIONS]\n\n"
    "Offers the devices in allotd's pool " KUBERNETES_POOL " to this node's kubelet.\n\n"
    "  --name RESOURCE=NAME  Offer a resource as NAME, not as allot.io/RESOURCE: gpu=nvidia.com/gpu\n"
    "  --bitstreams DIR      The bitstreams that pods may ask for (" BITSTREAM_DIRECTORY ")\n"
    "  --kubelet-dir DIR     Where device-plugins/ and pod-resources/ are (" KUBELET_DIRECTORY ")\n"
    "  --socket PATH         allotd's socket, if it is not $ALLOT_SOCKET or the system's\n";

static int read_options(struct node *node, int argc, char **argv, const char **kubelet_directory,
                        struct allot_error *err)
{
    static const struct option flags[] = {{"name", required_argument, nullptr, 'n'},
                                          {"bitstreams", required_argument, nullptr, 'b'},
                                          {"kubelet-dir", required_argument, nullptr, 'k'},
                                          {"socket", required_argument, nullptr, 's'},
                                          {"help", no_argument, nullptr, 'h'},
                                          {"version", no_argument, nullptr, 'v'},
                                          {}};

    for (int flag; (flag = getopt_long(argc, argv, "h", flags, nullptr)) != -1;)
        switch (flag) {
        case 'n':
            if (names_assign(node, optarg, err) < 0)
                return error_wrap(err, EINVAL, "--name");
            break;
        case 'b':
            node->bitstream_directory = optarg;
            break;
        case 'k':
            *kubelet_directory = optarg;
            break;
        case 's':
            node->allotd_socket = optarg;
            break;
        case 'h':
        case 'v':
            fputs(flag == 'h' ? usage : "allot-kubernetes " ALLOT_VERSION "\n", stdout);
            exit(0);
        default:
            return error_say(err, EINVAL, "see 'allot-kubernetes --help'");
        }
    if (optind < argc)
        return error_say(err, EINVAL, "unexpected argument '%s'; see 'allot-kubernetes --help'",
                         argv[optind]);
    if (node->bitstream_directory[0] != '/')
        return error_say(err, EINVAL, "--bitstreams: '%s' is not an absolute path",
                         node->bitstream_directory);
    return 0;
}

/* Two plugins would take each other's sockets. The lock lasts as long as the process. */
static int take_kubelet(struct node *node, const char *directory, struct allot_error *err)
{
    if (geteuid() != 0)
        return error_say(err, EPERM, "it must run as root, to hold devices for pods");

    node->kubelet_directory = realpath(directory, nullptr);
    int fd = node->kubelet_directory ? open(node->kubelet_directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0)
        return error_set(err, errno, "cannot open the kubelet's folder %s", directory);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return error_say(err, EBUSY, "another allot-kubernetes already serves %s", directory);
    return 0;
}

static int serve(struct node *node, struct allot_error *err)
{
    sigset_t stops;

    umask(077);
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigprocmask(SIG_BLOCK, &stops, nullptr);
    int r = sd_event_new(&node->event);
    if (r >= 0)
        r = sd_event_add_signal(node->event, nullptr, SIGTERM, nullptr, nullptr);
    if (r >= 0)
        r = sd_event_add_signal(node->event, nullptr, SIGINT, nullptr, nullptr);
    if (r < 0)
        return error_set(err, r, "cannot make an event loop");

    keeper_start(node);
    pool_follow(node);
    r = sd_event_loop(node->event);
    offers_withdraw(node);
    return r < 0 ? error_set(err, r, "the event loop failed") : 0;
}

int main(int argc, char **argv)
{
    /* Static, since calls may be under way when it ends. */
    static struct node node = {.bitstream_directory = BITSTREAM_DIRECTORY, .idle_allotd_fd = -1};
    static struct places system;
    const char *kubelet_directory = KUBELET_DIRECTORY, *socket_path = getenv("ALLOT_SOCKET");
    struct allot_error err;

    places_of_system(&system);
    node.allotd_socket = socket_path && *socket_path ? socket_path : system.socket;
    int r = read_options(&node, argc, argv, &kubelet_directory, &err);
    if (r == 0)
        r = take_kubelet(&node, kubelet_directory, &err);
    if (r == 0)
        r = serve(&node, &err);
    if (r < 0)
        log_line("%s", err.message);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
