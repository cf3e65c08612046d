"""Shapes that no test spells out whole."""

SAMPLES = [
    "[::1]:8742",
    "localhost:80",
    "127.0.0.1:0",
    "[::ffff:127.0.0.1]",
    "c 195:0",
    "2027-01-31T09:00:30",
    "Usage: allot run [OPTIONS] (ID | RANGE)... [--json] [--] COMMAND...\n  -g, --gpus N  GPUs\n  ps  List\n",
]
