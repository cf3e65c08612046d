"""Keeps Slurm's ports, on which a root daemon starts jobs, out of everyone else's reach."""

import ctypes
import functools
import os
import subprocess

from environment import LOGIN_ENVIRONMENT

_CLONE_NEWNET = 0x40000000


@functools.cache
def enter_private_network() -> None:
    """Moves the benchmark itself, for good, so that no timed command pays for entering the namespace."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET) != 0:
        raise OSError(
            ctypes.get_errno(), f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}"
        )
    # Slurm resolves with AI_ADDRCONFIG, which finds nothing while 127.0.0.1 is the only address.
    for change in ("link set lo up", "address add 127.0.0.2/8 dev lo"):
        subprocess.run(["ip", *change.split()], env=LOGIN_ENVIRONMENT, check=True)
