"""Runs a command in a real logind session, asking for it as pam_systemd does.

Usage: login.py UID GID SEAT COMMAND...     An empty SEAT makes it a remote login.
"""

import ctypes
import os
import sys
from ctypes import byref, c_int, c_uint32, c_void_p

uid, gid, seat, *command = sys.argv[1:]
systemd = ctypes.CDLL("libsystemd.so.0")
bus, reply, lifeline = c_void_p(), c_void_p(), c_int()
error = (ctypes.c_char_p * 3)()

manager = b"org.freedesktop.login1", b"/org/freedesktop/login1", b"org.freedesktop.login1.Manager"
who = c_uint32(int(uid)), c_uint32(os.getpid()), b"test", b"wayland" if seat else b"tty", b"user", b""
where = seat.encode(), c_uint32(2 if seat else 0), b"", b"", c_int(not seat), b"", b""

assert systemd.sd_bus_open_system(byref(bus)) >= 0
called = systemd.sd_bus_call_method(
    bus, *manager, b"CreateSession", error, byref(reply), b"uusssssussbssa(sv)", *who, *where, c_uint32(0)
)
assert called >= 0, error[1]

# The session lasts for as long as this descriptor is open.
assert systemd.sd_bus_message_read(reply, b"sosh", None, None, None, byref(lifeline)) >= 0
os.set_inheritable(lifeline.value, True)

os.setgroups([])
os.setgid(int(gid))
os.setuid(int(uid))
# Not execvp, which imports a module, from a Python that this user may be unable to read.
os.execv("/usr/bin/env", ["env", *command])
