"""A FUSE file system of one file, which never answers when one of allot's programs closes it.

Usage: hung_file.py PATH. It prints a line when it is mounted, and one for each close that it holds.
"""

import ctypes
import errno
import os
import struct
import sys
from pathlib import Path

GETATTR, OPEN, FLUSH, INIT, INTERRUPT = 3, 14, 25, 26, 36
ANSWERS = {
    INIT: struct.pack("=4I2HI40x", 7, 31, 0, 0, 0, 0, 4096),
    GETATTR: struct.pack("=16xQ52xII20x", 1, 0o100666, 1),
    OPEN: bytes(16),
    FLUSH: b"",
}

device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=100000,user_id=0,group_id=0,allow_other"
if ctypes.CDLL(None).mount(b"hung", sys.argv[1].encode(), b"fuse", ctypes.c_ulong(0), options.encode()) != 0:
    sys.exit("cannot mount")
print("mounted", flush=True)

while True:
    opcode, unique, pid = struct.unpack_from("=4xIQ16xI", os.read(device, 1 << 20))
    if opcode == FLUSH and Path(f"/proc/{pid}/comm").read_text().startswith("allot"):
        print("holding", flush=True)
    elif opcode != INTERRUPT:
        answer, status = ANSWERS.get(opcode, b""), 0 if opcode in ANSWERS else -errno.ENOSYS
        os.write(device, struct.pack("=IiQ", 16 + len(answer), status, unique) + answer)
