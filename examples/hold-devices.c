/*
 * Holds devices for this very process, as a notebook or a server would, until a line is typed.
 *
 *   cc hold-devices.c -o hold-devices $(pkg-config --cflags --libs allot)
 *   ./hold-devices gpu=2
 */
#include <allot/allot.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* A real program would apply lease->environment here, before it loads the vendor's runtime. */
static void use_devices(const struct allot_job *lease)
{
    printf("lease %" PRIu64 " holds", lease->id);
    for (const char *const *device = lease->devices; *device; device++)
        printf(" %s", *device);
    putchar('\n');
    fflush(stdout);
    getchar();
}

static int hold(struct allot_client *client, const char *resources, struct allot_error *err)
{
    struct allot_request request = ALLOT_REQUEST_INIT;
    struct allot_job *lease;

    request.resources = resources;
    int r = allot_acquire(client, &request, &lease, err);
    if (r < 0)
        return r;

    use_devices(lease);

    /* The end of the process would release them too. */
    r = allot_release(client, lease->id, err);
    allot_job_free(lease);
    return r;
}

int main(int argc, char **argv)
{
    struct allot_client *client = NULL;
    struct allot_error err;

    if (argc != 2) {
        fputs("Usage: hold-devices RESOURCES\n", stderr);
        return EXIT_FAILURE;
    }

    int r = allot_connect(NULL, &client, &err);
    if (r == 0)
        r = hold(client, argv[1], &err);
    if (r < 0)
        fprintf(stderr, "hold-devices: %s\n", err.message);
    allot_disconnect(client);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
