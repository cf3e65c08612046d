/* allot-yarn: `allot yarn`, which the `allot` on the PATH hands over to. */
#include "command/command.h"
#include "model/resource.h"

#include <stdio.h>

static int load(struct cli *cli, json_t **ret_yarn, struct yarn_devices *devices)
{
    /* This one first, since it waits until the plugins have found their devices. */
    int r = cli_call(cli, "GetYarn", json_object(), ret_yarn);

    return r < 0 ? r : yarn_devices_load(cli->client, "GetTopology", devices, &cli->err);
}

static int answer_plugin(struct cli *cli, bool chooses, bool spread)
{
    auto_json json_t *yarn = NULL;
    auto_devices struct yarn_devices devices = {0};
    char resource[RESOURCE_NAME_MAX], **words = cli->argv + optind;

    int r = chooses ? cli_expect_arguments(cli, 2, -1, "a resource and a count")
                    : cli_expect_arguments(cli, 1, 1, "a resource");
    if (r == 0)
        r = resource_canonical_name(words[0], resource, &cli->err);
    if (r == 0)
        r = connect_patiently(NULL, &cli->client, &cli->err);
    if (r == 0)
        r = load(cli, &yarn, &devices);
    if (r == 0 && chooses)
        r = plugin_print_choice(&devices, resource, words[1], words + 2, spread, &cli->err);
    else if (r == 0)
        plugin_print_devices(&devices, resource);
    return r;
}

static int print_setup(struct cli *cli, struct setup_options *options)
{
    auto_json json_t *yarn = NULL;
    auto_devices struct yarn_devices devices = {0};

    options->file = cli->argv[optind];
    int r = cli_expect_arguments(cli, 0, 1, "");
    if (r == 0)
        r = load(cli, &yarn, &devices);
    return r < 0 ? r : setup_print(cli, yarn, &devices, options);
}

static int run_yarn(struct cli *cli)
{
    static const struct option flags[] = {{"gpu-as", required_argument, NULL, 'g'},
                                          {"hadoop-fpga", no_argument, NULL, 'f'},
                                          {"spread", no_argument, NULL, 's'},
                                          {0}};
    struct setup_options options = {0};
    bool spread = false;

    for (int flag; (flag = cli_next_flag(cli, ":", flags)) != -1;) {
        options.gpu_name = flag == 'g' ? optarg : options.gpu_name;
        options.hadoop_fpga |= flag == 'f';
        spread |= flag == 's';
    }
    int r = cli_expect_arguments(cli, 1, -1, "an action, such as setup");
    if (r < 0)
        return r;

    const char *action = cli->argv[optind++];
    if (strcmp(action, "setup") == 0)
        return print_setup(cli, &options);
    if (strcmp(action, "devices") == 0 || strcmp(action, "choose") == 0)
        return answer_plugin(cli, action[0] == 'c', spread);
    return error_say(&cli->err, EINVAL, "unknown action '%s'; see 'allot yarn --help'", action);
}

static const struct command command_yarn = {
    "yarn",
    run_yarn,
    "Print the settings that put this node under Hadoop YARN",
    "Usage: allot yarn setup [--gpu-as NAME] [--hadoop-fpga] [FILE]\n\n"
    "  FILE            Only yarn-site.xml, resource-types.xml, capacity-scheduler.xml\n"
    "                  or container-executor.cfg\n"
    "  --gpu-as NAME   Offer the GPUs as this resource, such as nvidia.com/gpu, so that\n"
    "                  allot places them by their links. YARN places yarn.io/gpu itself.\n"
    "  --hadoop-fpga   Leave FPGAs to Hadoop's own handler, which can program them\n\n"
    "allot's plugin for the NodeManager runs these:\n\n"
    "  allot yarn devices RESOURCE\n"
    "  allot yarn choose [--spread] RESOURCE COUNT MAJOR:MINOR...\n",
};

int main(int argc, char **argv)
{
    if (argc > 1)
        return cli_main(&command_yarn, argc, argv);
    fputs("allot-yarn is started by allot.\n", stderr);
    return ALLOT_EXIT_FAILURE;
}
