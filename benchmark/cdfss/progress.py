"""Progress bars and remarks, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich import progress as bars
from rich.console import Console

from cdfss.errors import redact
from cdfss.reports.escape import terminal_text


def say(text: str, style: str = "") -> None:
    """Shown as it is: users' names and paths are never read as markup or as terminal codes."""
    lines = "\n".join(terminal_text(line) for line in redact(text).splitlines())
    Console(stderr=True).print(lines, style=style, markup=False, highlight=False, emoji=False, soft_wrap=True)


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet
        self._shown: bars.Progress | None = None
        self._rows: dict[str, bars.TaskID] = {}

    def say(self, text: str, style: str = "") -> None:
        if not self.quiet:
            say(text, style)

    @contextmanager
    def stage(self, title: str, **totals: int) -> Iterator[None]:
        """One bar for each thing counted, such as `tasks=6, targets=600`."""
        shown = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn("left"),
            bars.TimeRemainingColumn(),
            console=Console(stderr=True),
            disable=self.quiet,
            refresh_per_second=2,
            speed_estimate_period=600,  # a step can take minutes on a CPU
        )
        self._rows = {
            unit: shown.add_task(f"{terminal_text(title)}: {unit}", total=total) for unit, total in totals.items()
        }
        with nullcontext() if self.quiet else shown:
            self._shown = shown
            yield

    def advance(self, **steps: int) -> None:
        for unit, count in steps.items():
            if self._shown and unit in self._rows:
                self._shown.advance(self._rows[unit], count)
