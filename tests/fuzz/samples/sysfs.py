"""Shapes that no test spells out whole."""

SAMPLES = [
    "Limit\n" + "Max open files            1024                 unlimited            files\n" * 16,
    "Umask:\t0022\nUid:\t0\t0\t0\t0\nCapBnd:\t000001ffffffffff\nNoNewPrivs:\t1\n",
    "4:cpu,cpuacct:/a/b\n1 1 0:2 /a /cpu rw - cgroup cgroup rw,cpu\n2 1 0:3 / /v2 rw - cgroup2 cgroup2 rw\n",
]
