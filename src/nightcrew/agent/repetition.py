"""Notices an agent that is getting nowhere: corrects it once, and then stops it."""

from collections import deque
from collections.abc import Hashable

from nightcrew.agent.wording import word
from nightcrew.domain.errors import Halt
from nightcrew.domain.states import Reason

REPEATS = 4
LONGEST_CYCLE = 3


class Repetition:
    """A step is its calls with their results, so polling a build that moves is no loop."""

    def __init__(self) -> None:
        self._steps: deque[int] = deque(maxlen=REPEATS * LONGEST_CYCLE)
        self._corrected: set[int] = set()

    def see(self, step: Hashable) -> list[str]:
        self._steps.append(hash(step))
        steps = list(self._steps)
        for length in range(1, LONGEST_CYCLE + 1):
            cycle = steps[-length:]
            if steps[-length * REPEATS :] != cycle * REPEATS:
                continue
            if self._corrected.issuperset(cycle):
                detail = "The agent kept repeating the same steps after it was told to stop."
                raise Halt(Reason.LOOP, detail)
            self._corrected.update(cycle)
            self._steps.clear()
            return [word("repeating")]
        return []
