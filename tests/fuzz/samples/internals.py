"""Shapes that no test spells out whole."""

FILES = [
    b"\1" + b"\0" * 15 + b"\2" + b"\0" * 15 + b"cannot run it",
    "00000000000000000042\n",
    {"devices": ["gpu0"], "denied": ["c 195:1"], "cards": ["fpga\0ff"]},
    "1024M\n",
    "/local/logs/./application_1_1//a",
]
FLAGS = (
    "10-500",
    "7",
    "7.2",
    "0.5",
    "+90s",
    "-5",
    "1,2",
    "any",
    "user,queue",
    "alice,@users",
    "2027-01-31 09:00",
)
PACKETS = [
    b"\1\0\0\0",
    b"\5" + b"\0" * 23 + b"it ended",
    b"\10" + b"\0" * 23 + b"refused",
    b"\11\0\0\0",
    b"\13\0\0\0output\n",
]
PROC = [
    "Name:\tallot-shim\nTgid:\t7\nPPid:\t0\nUid:\t0\nVmSize:\t1\n\0"
    + "0::/allot/job-3\n\0shim\0/state/v2-1\0",
    "Uid:\t1000\t1000\t1000\t1000\nNSpid:\t7\t1\nThreads:\t1\n",
    "30 20 0:5 /null /.allot-00000000/gpu0 ro - devtmpfs udev rw\n",
]
