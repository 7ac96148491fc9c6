"""Long work says how far it has come."""

import sys
import time
from typing import ClassVar

_FIRST_REPORT, _LATER_REPORTS = 2.0, 5.0
"""In seconds."""


class Progress:
    """Says on stderr how far a task has come, once it has taken a while. A log hears of each task once."""

    _logged: ClassVar[set[str]] = set()

    def __init__(self, task: str) -> None:
        self._task, self._points = task, 0
        self._due = time.monotonic() + _FIRST_REPORT

    def advance(self, points: int) -> None:
        self._points += points
        if time.monotonic() > self._due:
            self._due = time.monotonic() + _LATER_REPORTS
            if sys.stderr.isatty() or "ipykernel" in sys.modules or self._task not in self._logged:
                self._logged.add(self._task)
                print(f"{self._task}: {self._points:,} points so far", file=sys.stderr, flush=True)
