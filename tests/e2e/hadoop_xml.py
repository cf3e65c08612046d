"""Writes Hadoop's configuration files."""

from xml.sax.saxutils import escape

SCHEDULER = "yarn.scheduler.capacity."
DOMINANT = "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"


def full_key(key):
    return key if key.startswith("yarn.") else SCHEDULER + key


def write_properties(path, properties):
    """One property a line, from line 2 on. A key that does not start with `yarn.` is the scheduler's."""
    lines = [
        f"<property><name>{escape(full_key(key))}</name><value>{escape(str(value))}</value></property>\n"
        for key, value in properties.items()
    ]
    path.write_text(f"<configuration>\n{''.join(lines)}</configuration>\n")
    return path
