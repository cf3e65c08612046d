"""Listed `aocl` cards whose tool a test can slow down or break, card by card."""

import hashlib

from harness import eventually

ONE = ("-r", "fpga=1")

# Run as `aocl program CARD FILE`. CARD.holds is what the card really has.
TOOL = """#!/bin/sh
cd "$(dirname "$0")"
echo "$2 $(head -c 40 "$3")" >> programmed
echo half-written > "$2.holds"
echo $$ > "$2.new"; mv "$2.new" "$2.pid"
echo "writing $2: 40%"
while [ -e slow ]; do sleep 0.02; done
if [ -e "$2.broken" ]; then echo "$2 does not answer on JTAG" >&2; exit 1; fi
if head -c 40 "$3" | grep -q corrupt; then echo "CRC error in section 3"; exit 1; fi
head -c 40 "$3" > "$2.holds"
"""
PRINT_HELD = 'for card in $(echo "$ALLOT_DEVICES" | tr , " "); do echo "$card $(cat $card.holds)"; done'


class Cards:
    def __init__(self, machine, count, settings="", extra=""):
        self.machine, self.dir = machine, machine.dir
        (self.dir / "aocl").write_text(TOOL)
        (self.dir / "aocl").chmod(0o755)
        (self.dir / "programmed").touch()
        listed = ",".join(f"acl{i}/121:{i}" for i in range(count))
        listed = f"cards: '{listed}', " if count else ""
        machine.config.write_text(
            f"devices:\n  - {{plugin: aocl, tool: ./aocl, {listed}{settings}}}\n{extra}"
        )
        machine.start()

    def asking(self, content, count=1):
        """The flags of a job with a bitstream of this content."""
        if not (path := self.dir / f"{content}.aocx").exists():
            path.write_text(content)
        return ("-r", f"fpga={count}", "--bitstream", path.name)

    def run(self, content, count=1, *flags, **options):
        """What the job finds on its cards."""
        said = self.machine.allot(
            "run", *self.asking(content, count), *flags, "--", "sh", "-c", PRINT_HELD, **options
        )
        return said.stdout.splitlines()

    def submit(self, content, count=1, **options):
        return self.machine.submit(PRINT_HELD, *self.asking(content, count), **options)

    def programmed(self):
        return (self.dir / "programmed").read_text().splitlines()

    def await_programmings(self, count):
        eventually(lambda: len(self.programmed()) >= count)

    def recorded(self):
        return [(card["bitstream"] or {}).get("name") for card in self.machine.json("devices")]

    def states(self):
        eventually(lambda: not any(card["jobs"] for card in self.machine.json("devices")))
        return [card["state"] for card in self.machine.json("devices")]

    def copy_of(self, content):
        return self.machine.state / "bitstreams" / hashlib.sha256(content).hexdigest()
