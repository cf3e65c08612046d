/* Repeats the least that the kernel must do to confine a job, or to make a record durable, and prints the
 * span of each. It shares no code with allot, so that a slow path there cannot raise the floor. */
#include "child.h"
#include "span.h"
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What the filter decides does not matter to the cost of attaching it. */
static int load_filter(void)
{
    static const struct bpf_insn allow_all[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = 1},
        {.code = BPF_JMP | BPF_EXIT},
    };
    union bpf_attr attr;

    memset(&attr, 0, sizeof(attr));
    attr.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    attr.insns = (uintptr_t)allow_all;
    attr.insn_cnt = sizeof(allow_all) / sizeof(allow_all[0]);
    attr.license = (uintptr_t)"Apache-2.0";
    int fd = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof(attr));
    if (fd < 0)
        err(1, "cannot load a device filter");
    return fd;
}

static void attach_filter(int filter_fd, int cgroup_fd)
{
    union bpf_attr attr;

    memset(&attr, 0, sizeof(attr));
    attr.target_fd = cgroup_fd;
    attr.attach_bpf_fd = filter_fd;
    attr.attach_type = BPF_CGROUP_DEVICE;
    attr.attach_flags = BPF_F_ALLOW_MULTI;
    if (syscall(SYS_bpf, BPF_PROG_ATTACH, &attr, sizeof(attr)) < 0)
        err(1, "cannot attach a device filter");
}

static void run_in_cgroup(int cgroup_fd, char **command)
{
    struct clone_args args = {.flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = cgroup_fd};

    pid_t pid = (pid_t)syscall(SYS_clone3, &args, sizeof(args));
    if (pid < 0)
        err(1, "cannot start a process in a cgroup");
    if (pid == 0) {
        execv(command[0], command);
        _exit(127);
    }
    await_success(pid, command[0]);
}

static void time_confined_runs(int count, const char *cgroup, char **command)
{
    int filter_fd = load_filter();

    for (int i = 0; i < count; i++) {
        uint64_t start_nsec = now_nsec();
        if (mkdir(cgroup, 0755) < 0)
            err(1, "cannot make %s", cgroup);
        int cgroup_fd = open(cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (cgroup_fd < 0)
            err(1, "cannot open %s", cgroup);
        attach_filter(filter_fd, cgroup_fd);
        run_in_cgroup(cgroup_fd, command);
        close(cgroup_fd);
        if (rmdir(cgroup) < 0)
            err(1, "cannot remove %s", cgroup);
        print_span_since(start_nsec);
    }
    close(filter_fd);
}

static void time_durable_writes(int count, const char *path)
{
    static const char page[4096];

    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        err(1, "cannot open %s", path);
    for (int i = 0; i < count; i++) {
        uint64_t start_nsec = now_nsec();
        if (pwrite(fd, page, sizeof(page), 0) != (ssize_t)sizeof(page) || fdatasync(fd) < 0)
            err(1, "cannot write %s", path);
        print_span_since(start_nsec);
    }
    close(fd);
}

int main(int argc, char **argv)
{
    if (argc >= 5 && strcmp(argv[1], "confine") == 0)
        time_confined_runs((int)strtol(argv[2], NULL, 10), argv[3], argv + 4);
    else if (argc == 4 && strcmp(argv[1], "sync") == 0)
        time_durable_writes((int)strtol(argv[2], NULL, 10), argv[3]);
    else
        errx(2, "usage: floor confine COUNT NEW_CGROUP COMMAND... | floor sync COUNT FILE");
    return 0;
}
