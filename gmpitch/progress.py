"""Progress reports from long-running calls, which are silent unless the caller passes a subclass of `Progress`."""

from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

Item = TypeVar("Item")


class Progress:
    """Receives progress reports. Override `update` and `note` to display them."""

    def update(self, task: str, done: float, total: float | None, status: str = "") -> None:
        """Receive the progress of a task.

        Args:
            task: The task's name, such as "Tracking".
            done: The number of units that are finished.
            total: The number of units in all, or None if it is unknown.
            status: Extra text, such as the current loss.
        """

    def note(self, message: str) -> None:
        """Receive a one-line `message`, such as a result or the failure of one input."""

    def iterate(self, task: str, items: Iterable[Item], total: int | None = None) -> Iterator[Item]:
        """Yield `items`, calling `update` for `task` after each. `total` is their count, if they have no length."""
        total = len(items) if isinstance(items, Sized) else total
        self.update(task, 0, total)
        for done, item in enumerate(items, 1):
            yield item
            self.update(task, done, total)


NO_PROGRESS = Progress()
