"""Predicts, from the written capacities, every figure that YARN and allot each give.

`exact_share` is the rule that both follow. Each way in which one of them goes on from there differently is
marked with its name in the table of differences in docs/yarn.md. Allot's figures must match to the unit.
YARN's may be off only as far as single precision can move a value across a rounding boundary.
"""

import math
import re
from dataclasses import dataclass, field
from fractions import Fraction

ABSOLUTE, PERCENT, WEIGHT = "amount", "%", "w"
MEMORY = "memory-mb"
MEMORY_UNITS = {"": 2**20, "Mi": 2**20, "Gi": 2**30, "G": 10**9}
SINGLE_PRECISION = Fraction(1, 2**21)  # a few roundings of 2^-24 each


@dataclass
class Share:
    kind: str | None = None
    value: Fraction = Fraction(0)


@dataclass
class Queue:
    """A queue of the oracle's reply, with what was written for it."""

    reply: dict
    parent: Queue | None
    capacity: dict
    maximum: dict
    children: list = field(default_factory=list)

    @property
    def path(self):
        return self.reply["path"]

    def is_in_amounts(self, key="written_capacity"):
        return self.reply[key].startswith("[")

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()


def parse_shares(text, resources):
    if not text.startswith("["):
        share = Share(WEIGHT if text.endswith("w") else PERCENT, Fraction(text.rstrip("w") or -1))
        return {name: Share(share.kind, share.value) if share.value >= 0 else Share() for name in resources}
    shares = {name: Share() for name in resources}
    for name, number, suffix in re.findall(r"([\w./-]+)=([\d.]+)([%\w]*)", text):
        is_share = suffix in (PERCENT, WEIGHT)
        value = Fraction(number) if is_share else Fraction(int(number) * MEMORY_UNITS[suffix] // 2**20)
        shares[MEMORY if name == "memory" else name] = Share(suffix if is_share else ABSOLUTE, value)
    return shares


def parse_tree(reply, is_legacy, parent=None):
    resources = list(reply["guarantee"])
    written = [reply["written_capacity"], reply["written_maximum"]] if parent else ["100", ""]
    queue = Queue(reply, parent, *(parse_shares(text, resources) for text in written))
    # Legacy YARN ignores such a maximum, and so does the import.
    if is_legacy and queue.is_in_amounts() != queue.is_in_amounts("written_maximum"):
        queue.maximum = parse_shares("", resources)
    queue.children = [parse_tree(child, is_legacy, queue) for child in reply["children"]]
    return queue


def total_of(kind, shares):
    return sum(share.value for share in shares if share.kind == kind)


def exact_share(share, siblings, available):
    """A child's part of what the earlier kinds of share have left, before any rounding."""
    total = total_of(share.kind, siblings)
    if share.kind == ABSOLUTE:
        return share.value if total <= available else share.value * available / total
    if share.kind == PERCENT:
        return share.value * available / 100
    return share.value * available / total if total else 0


def exact_maximum(share, parent_maximum):
    return {ABSOLUTE: share.value, PERCENT: share.value * parent_maximum / 100, None: parent_maximum}[
        share.kind
    ]


def in_floats(value, rounding=math.floor):
    """Single precision: the results that YARN's arithmetic can give."""
    return {rounding(value * (1 + error)) for error in (-SINGLE_PRECISION, 0, SINGLE_PRECISION)}


def to_nearest(value):
    return math.floor(value + Fraction(1, 2))


def expect(queue, figure, resource, allowed):
    found = queue.reply[figure][resource]
    assert found in allowed, f"YARN gives {queue.path} a {figure} of {found} {resource}, not {allowed}"


def check_vector_mode(parent, resource):
    """YARN with legacy-queue-mode off, one level at a time."""
    siblings = [child.capacity[resource] for child in parent.children]
    left, ceiling = parent.reply["guarantee"][resource], parent.reply["maximum"][resource]

    for kind in (ABSOLUTE, PERCENT, WEIGHT):
        available = left
        for child in (
            child for child in parent.children if (child.capacity[resource].kind or ABSOLUTE) == kind
        ):
            exact = exact_maximum(child.maximum[resource], ceiling)
            maximums = in_floats(exact) if child.maximum[resource].kind == PERCENT else {exact}
            expect(child, "maximum", resource, {min(most or ceiling, ceiling) for most in maximums})  # Zero

            exact = exact_share(Share(kind, child.capacity[resource].value), siblings, available)
            amounts = in_floats(exact, to_nearest if kind == WEIGHT else math.floor)  # Remainders
            if resource != MEMORY and child.reply["guarantee"][MEMORY] == 0:  # No memory
                amounts = {0}
            most = min(child.reply["maximum"][resource], left)
            expect(child, "guarantee", resource, {min(amount, most) for amount in amounts})
            left -= child.reply["guarantee"][resource]  # Cut guarantees


def check_legacy_shares(parent, cluster, fraction=1, maximum_fraction=1):
    """Legacy YARN multiplies percentages down the tree, and only then rounds: Nested percentages."""
    siblings = [child.capacity[MEMORY] for child in parent.children]

    for child in parent.children:
        own = exact_share(child.capacity[MEMORY], siblings, fraction)
        most = exact_maximum(child.maximum[MEMORY], maximum_fraction)
        for resource, amount in cluster.items():
            expect(child, "guarantee", resource, in_floats(own * amount))  # Remainders; Above the maximum
            expect(child, "maximum", resource, in_floats(most * amount))
        check_legacy_shares(child, cluster, own, most)


def legacy_amounts(shares):
    """No memory: the whole value is unset. Omitted resources: they are 0, in a maximum too."""
    return {name: share.value for name, share in shares.items()} if shares[MEMORY].value else None


def check_legacy_amounts(parent, cluster, size_of, written_ceiling=None):
    """Legacy YARN compares, scales and chooses all resources together, by `size_of`: Whole vectors."""
    nothing = dict.fromkeys(cluster, 0)
    owned = parent.reply["guarantee"]
    written = [legacy_amounts(child.capacity) for child in parent.children]
    total = {name: sum((amounts or nothing)[name] for amounts in written) for name in cluster}
    is_short = size_of(owned) < size_of(total)

    for child, amounts in zip(parent.children, written, strict=True):
        maximum = legacy_amounts(child.maximum) or (amounts and written_ceiling)
        ceiling = written_ceiling or parent.reply["maximum"]
        chosen = maximum if maximum and size_of(maximum) <= size_of(ceiling) else ceiling
        for name, amount in (amounts or nothing).items():
            scaled = in_floats(amount * owned[name] / total[name]) if is_short and amount else {amount}
            expect(child, "guarantee", name, scaled)
            expect(child, "maximum", name, {chosen[name]})
        check_legacy_amounts(child, cluster, size_of, maximum)


def check_yarn(root, answer):
    cluster = root.reply["guarantee"]

    def size_of(amounts):
        counted = cluster if answer["calculator"] == "DominantResourceCalculator" else [MEMORY]
        return sorted((Fraction(amounts[name]) / cluster[name] for name in counted), reverse=True)

    if not answer["is_legacy"]:
        for queue in root.walk():
            for resource in cluster:
                check_vector_mode(queue, resource)
    elif root.children[0].is_in_amounts():
        check_legacy_amounts(root, cluster, size_of)
    else:
        check_legacy_shares(root, cluster)


def cut_on_import(parent, resource, is_legacy, ceiling):
    """Cut on import: the children's shares once they fit `ceiling`, their maximums and 100%."""
    shares = [child.capacity[resource] for child in parent.children]
    wanted, percent_left = total_of(ABSOLUTE, shares), Fraction("100.05") if is_legacy else 100

    for child, share in zip(parent.children, shares, strict=True):
        value, maximum = share.value, child.maximum[resource]
        if share.kind == ABSOLUTE and wanted > ceiling:
            value = Fraction(value * ceiling // wanted)
        if share.kind == maximum.kind and (share.kind == ABSOLUTE or not (parent.parent or wanted)):
            value = min(value, maximum.value)
        if share.kind == PERCENT:
            value = min(value, percent_left)
            percent_left -= value
        yield Share(share.kind, value)


def hand_out(exact, maximums):
    """Remainders: what rounding down leaves goes to the largest fractions that have room."""
    amounts = [math.floor(value) for value in exact]
    takers = [i for i, value in enumerate(exact) if value % 1 and amounts[i] < maximums[i]]
    for i in sorted(takers, key=lambda i: -(exact[i] % 1))[: math.floor(sum(exact)) - sum(amounts)]:
        amounts[i] += 1
    return amounts


def predict_allot(parent, resource, is_legacy, owned, most, ceiling=math.inf):
    """Yields (path, guarantee, maximum) for everything beneath `parent`."""
    shares = list(cut_on_import(parent, resource, is_legacy, ceiling))
    maximums = [
        min(math.floor(exact_maximum(child.maximum[resource], most)), most) for child in parent.children
    ]
    amounts = [0] * len(shares)

    for kind in (ABSOLUTE, PERCENT, WEIGHT):
        available = owned - sum(amounts)
        if kind == PERCENT and total_of(PERCENT, shares) >= Fraction("99.95"):  # Remainders
            available = available * 100 / total_of(PERCENT, shares)
        exact = [exact_share(share, shares, available) if share.kind == kind else 0 for share in shares]
        amounts = [sum(parts) for parts in zip(amounts, hand_out(exact, maximums), strict=True)]

    for child, share, amount, maximum in zip(parent.children, shares, amounts, maximums, strict=True):
        guarantee = min(amount, maximum)  # Above the maximum; Cut guarantees
        yield child.path, guarantee, maximum

        written = child.maximum[resource]
        own_ceiling = min(ceiling, written.value if written.kind == ABSOLUTE else math.inf)
        if share.kind in (ABSOLUTE, None):
            own_ceiling = share.value
        yield from predict_allot(child, resource, is_legacy, guarantee, maximum, own_ceiling)
