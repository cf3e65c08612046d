"""What the storm's users ask for, drawn from a seed."""

from dataclasses import dataclass

GPUS = 8
QUEUES = ("red", "green", "blue")
FAILURE_STATUS = 3


@dataclass(slots=True)
class Order:
    """One command of a user's, and what allot answered."""

    name: str
    uid: int
    queue: str = QUEUES[0]
    gpus: float = 1
    pin: str | None = None
    memory: str | None = None
    tasks: int = 0
    retries: int = 0
    failures: int = 0
    msec: int = 0
    manner: str = "plain"
    time_limit: str | None = None
    overruns: bool = False
    foreground: bool = False

    id: int | None = None
    client_status: int | None = None
    cancelled: bool = False

    def arguments(self, folder):
        flags = {
            "--name": self.name,
            "--queue": self.queue,
            "--gpus": not self.pin and self.gpus,
            "--device": self.pin,
            "--memory": self.memory,
            "--array": self.tasks and f"1-{self.tasks}",
            "--retries": self.retries,
            "--time": self.time_limit,
        }
        words = [word for flag, value in flags.items() if value for word in (flag, value)]
        job = ["storm-job", folder, self.name, self.msec, self.failures, self.manner]
        return ["run" if self.foreground else "submit", *words, "--", *job]


def weighted(random, weights):
    return random.choices(list(weights), list(weights.values()))[0]


def draw_order(random, name, uid, queue, foreground=False):
    order = Order(name, uid, queue, foreground=foreground)
    order.gpus = weighted(random, {0: 10, 0.25: 15, 0.5: 15, 1: 45, 2: 12, 4: 3})
    order.msec = weighted(random, {0: 70, 5: 20, 20: 9, 200: 1})
    order.manner = weighted(random, {"plain": 90, "deaf": 5, "orphan": 5})
    order.memory = weighted(random, {None: 9, "64Mi": 1})
    order.time_limit = weighted(random, {None: 4, "1h": 1})
    order.failures = weighted(random, {0: 85, 1: 10, 3: 5})
    if order.gpus == 1 and random.random() < 0.05:
        order.pin = f"gpu{random.randrange(GPUS)}"
    if not foreground:
        order.retries = weighted(random, {0: 3, 2: 1})
        order.tasks = random.randint(2, 20) if order.msec < 200 and random.random() < 0.25 else 0
    if not order.tasks and random.random() < 0.005:
        order.overruns, order.time_limit, order.msec, order.manner = True, "50ms", 600_000, "plain"
    return order


def draw_queues(random):
    """The part of the config that reloads change."""
    guarantees = random.choice([(4, 2, 2), (2, 4, 2), (3, 3, 2), (1, 1, 6)])
    lines = (
        f"  {queue}: {{capacity: {{gpu: {gpus}}}, order: {random.choice(['fifo', 'fair', 'priority'])}}}\n"
        for queue, gpus in zip(QUEUES, guarantees, strict=True)
    )
    return "preemption: {grace: 50ms}\nqueues:\n" + "".join(lines)
