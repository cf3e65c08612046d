"""How much work a measure does, and in what order the systems take their turns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    rounds: int
    repeats: int
    burst: int
    depth: int
    finished: int

    def turns[Contender](self, contenders: Sequence[Contender], per_round: int = 1) -> Iterator[Contender]:
        """A, B, B, A, A, B...: noise and drift hit all alike, and none always follows the same one."""
        for turn in range(self.rounds * per_round):
            yield from reversed(contenders) if turn % 2 else contenders


FULL = Plan(rounds=3, repeats=50, burst=1000, depth=10_000, finished=1_000_000)
QUICK = Plan(rounds=1, repeats=4, burst=20, depth=50, finished=2000)
