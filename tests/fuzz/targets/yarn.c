/* What a NodeManager gives its executor. */
#include "common/call.h"
#include "common/cfg.h"
#include "fuzz.h"

#include <getopt.h>
#include <signal.h>

static const char usual_cfg[] = "min.user.id=1000\n[cgroups]\nroot=/sys/fs/cgroup\nyarn-hierarchy=yarn\n"
                                "[gpu]\nmodule.enabled=true\ngpu.major-device-number=195\n"
                                "[fpga]\nmodule.enabled=true\nfpga.allowed-device-minor-numbers=0,1,2\n"
                                "[devices]\nmodule.enabled=true\ndevices.denied-numbers=8:16\n";

static const char *const usual_calls[] = {
    "--module-gpu\n--container_id\ncontainer_e1_1_1_01_1\n--excluded_gpus\n0,1",
    "--module-fpga\n--container_id\ncontainer_1_1_01_1\n--excluded_fpgas\n0,0x1",
    "--module-devices\n-c\ncontainer_1_1_01_1\n--excluded_devices\nc-195:0-rwm\n--allowed_devices\n195:1",
    "alice\nalice\n0\napplication_1_1\ncontainer_1_1_01_1\n/tokens\n/local%/more\n/logs\njava",
    "a\na\n1\napplication_1_1\ncontainer_1_1_01_1\n/w\n/s\n/t\n--http\n/pid\n/l\n/l\ncgroups=none",
    "a\na\n1\napplication_1_1\ncontainer_1_1_01_1\n/w\n/s\n/t\n--https\n/k\n/t\n/p\n/l\n/l\ncgroups=/a",
    "alice\nalice\n2\n1234\n15",
    "alice\nalice\n3\nfolder\n/local\n/more",
};

/* An argument to a line. */
static void call_executor(const char *cfg_file, const char *arguments)
{
    __attribute__((cleanup(call_done))) struct call call = {};
    auto_buffer struct buffer cfg = {}, words = {};
    struct allot_error err;

    strings_add(&words, "container-executor");
    split_lines(arguments, &words);
    auto_free char **argv = strings_array(&words);

    optind = 0;
    if (!succeeds(-cfg_parse(cfg_file, &cfg, &err), &err) ||
        !succeeds(-call_parse(argv, &cfg, &call, &err), &err))
        return;
    /* These become parts of paths. */
    if (call.kind == CALL_LOCALIZE || call.kind == CALL_LAUNCH)
        assert(!strpbrk(call.application, "/.") && !strchr(call.user, '/') && strcmp(call.user, "..") != 0);
    assert(!call.container || !strpbrk(call.container, "/."));
    assert(call.pid <= INT32_MAX && call.signal < NSIG);
}

static void read_cfg(const char *text, size_t size)
{
    for (size_t i = 0; i < ELEMENTS(usual_calls) && usual_calls[i][0] == '-'; i++)
        call_executor(text, usual_calls[i]);
}

static void read_arguments(const char *text, size_t size)
{
    call_executor(usual_cfg, text);
}

const struct parser parsers[] = {{'c', read_cfg}, {'a', read_arguments}, {}};
