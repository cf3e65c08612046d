"""Random YARN configurations. A few have a fault, so that refusals are compared too."""

import random
from itertools import pairwise

from hadoop_xml import DOMINANT

CUSTOM = ["yarn.io/gpu", "yarn.io/fpga", "acme.com/licence"]


def node_properties(cluster):
    """What makes YARN and allot see a machine with these amounts."""
    custom = [name for name in cluster if name not in ("memory", "vcores")]
    properties = {
        "yarn.nodemanager.resource.memory-mb": cluster["memory"],
        "yarn.nodemanager.resource.cpu-vcores": cluster["vcores"],
    }
    if custom:
        properties |= {"yarn.resource-types": ",".join(custom), "resource-calculator": DOMINANT}
    return properties | {f"yarn.nodemanager.resource-type.{name}": cluster[name] for name in custom}


class Tree:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.cluster = {"memory": 1024 * self.random.randint(8, 512), "vcores": self.random.randint(4, 128)}
        if not self.chance(0.1):
            self.cluster |= {name: self.random.randint(1, 16) for name in CUSTOM}
        self.properties = node_properties(self.cluster)

        style = [self.add_shares, self.add_amounts, self.add_mixture, self.add_mixture][seed % 4]
        if style == self.add_mixture:
            self.properties["legacy-queue-mode.enabled"] = "false"
        demand = self.random.choice([0.7, 1, 1, 1.5, 3])
        style("root", {name: round(amount * demand) for name, amount in self.cluster.items()})

    def chance(self, probability):
        return self.random.random() < probability

    def declare_children(self, path):
        depth = path.count(".")
        if depth == 3 or (depth > 0 and self.chance(0.55)):
            return []
        names = "abcd"[: self.random.randint(1, 4)]
        self.properties[f"{path}.queues"] = ",".join(names)
        return [f"{path}.{name}" for name in names]

    def split(self, total, count):
        cuts = sorted(self.random.randint(0, total) for _ in range(count - 1))
        return [high - low for low, high in pairwise([0, *cuts, total])]

    def split_amounts(self, budget, count):
        parts = {name: self.split(total + self.chance(0.02), count) for name, total in budget.items()}
        return [{name: parts[name][i] for name in budget} for i in range(count)]

    def vector(self, items):
        """Leaves some resources out, and spells memory in several ways."""
        kept = {
            name: value for name, value in items.items() if not self.chance(0.02 if name == "memory" else 0.1)
        }
        memory = kept.get("memory")
        if isinstance(memory, int) and self.chance(0.3):
            kept["memory"] = self.random.choice([f"{memory}Mi", f"{memory // 1024}Gi", f"{memory // 1000}G"])
        separator = self.random.choice([",", ", "])
        return f"[{separator.join(f'{name}={value}' for name, value in (kept or items).items())}]"

    def maximum_above(self, amounts):
        factor = 0.5 if self.chance(0.08) else 1
        return {name: int(value * factor * self.random.uniform(1, 2)) for name, value in amounts.items()}

    def add_shares(self, path, budget):
        children = self.declare_children(path)
        if not children:
            return
        uses_weights = self.chance(0.4)
        step = self.random.choice([1, 10, 50])
        for child, tenths in zip(children, self.split(1000 // step, len(children)), strict=True):
            percent = min(100, tenths * step / 10 + self.chance(0.06))
            weight = self.random.choice([0, 0.5, 1, 1, 2, 3, 10])
            self.properties[f"{child}.capacity"] = f"{weight}w" if uses_weights else percent
            if self.chance(0.5):
                self.properties[f"{child}.maximum-capacity"] = self.random.choice(
                    [-1, 0, 30, 62.5, 80, 90, 100]
                )
            self.add_shares(child, budget)

    def add_amounts(self, path, budget):
        children = self.declare_children(path)
        for child, amounts in zip(children, self.split_amounts(budget, len(children)), strict=True):
            self.properties[f"{child}.capacity"] = self.vector(amounts)
            if self.chance(0.4):
                maximum = self.vector(self.maximum_above(amounts))
                self.properties[f"{child}.maximum-capacity"] = 50 if self.chance(0.1) else maximum
            self.add_amounts(child, {name: int(value * 0.9) for name, value in amounts.items()})

    def add_mixture(self, path, budget):
        children = self.declare_children(path)
        for child, amounts in zip(children, self.split_amounts(budget, len(children)), strict=True):
            percent, weight = self.random.choice([10, 12.5, 25, 33, 50, 60]), f"{self.random.randint(1, 5)}w"
            mixed = {
                name: self.random.choice([value, f"{percent}%", weight]) for name, value in amounts.items()
            }
            self.properties[f"{child}.capacity"] = self.random.choice(
                [percent, weight, self.vector(amounts), self.vector(mixed), self.vector(mixed)]
            )
            if self.chance(0.4):
                most = self.maximum_above(amounts)
                mixed = {name: self.random.choice([value, "50%", "75%"]) for name, value in most.items()}
                self.properties[f"{child}.maximum-capacity"] = self.random.choice(
                    [0, 40, 75, 90, self.vector(most), self.vector(mixed), self.vector(mixed)]
                )
            self.add_mixture(child, amounts)


def access_tree(seed, people):
    """Equal queues with random ACLs and lifetimes."""
    rng = random.Random(seed)
    properties = {"root.queues": "a,b", "root.a.queues": "c,d", "root.a.c.queues": "e"}

    def acl():
        users = ",".join(str(user) for user, _ in people if rng.random() < 0.2)
        groups = ",".join(str(group) for _, group in people if rng.random() < 0.2)
        forms = [f"{users} {groups}"] * 12 + [" ", "", "*", users, f" {users}", f"{users},*", f"{users} *"]
        return rng.choice(forms)

    for path in ("root", "root.a", "root.b", "root.a.c", "root.a.d", "root.a.c.e"):
        if path != "root":
            properties[f"{path}.capacity"] = "1w"
        for key in ("acl_submit_applications", "acl_administer_queue"):
            if rng.random() < (0.95 if path == "root" else 0.6):
                properties[f"{path}.{key}"] = acl()
        for key, choices in (("maximum", [-1, 0, 600, 7200]), ("default", [-1, 0, 90, 600])):
            if rng.random() < 0.3:
                properties[f"{path}.{key}-application-lifetime"] = rng.choice(choices)
    return properties
