"""Progress with rate and time left, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn
from rich.text import Text

LOG_INTERVAL_S = 15

console = Console(stderr=True, soft_wrap=True)


class _Pace(ProgressColumn):
    def render(self, task: Task) -> Text:
        total = "" if task.total is None else f" of {task.total:,.0f}"
        pace = f"{task.completed:,.0f}{total} {task.fields['unit']}"
        if task.speed:
            pace += f", {task.speed:,.1f} a second"
        if task.time_remaining:
            pace += f", {timedelta(seconds=round(task.time_remaining))} left"
        return Text(pace)


@contextmanager
def progress(
    label: str, unit: str, total: float | None = None
) -> Iterator[Callable[[float], None]]:
    """Yield a thread-safe function that adds finished work. A log file gets lines, not a bar."""
    pace = _Pace()
    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        pace,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        speed_estimate_period=120,
    )
    task = display.add_task(label, total=total, unit=unit)
    logged_at = time.monotonic()

    def advance(amount: float) -> None:
        nonlocal logged_at
        display.advance(task, amount)
        if display.disable and time.monotonic() - logged_at >= LOG_INTERVAL_S:
            logged_at = time.monotonic()
            console.print(Text.assemble(f"{label}: ", pace.render(display.tasks[0])))

    with display:
        yield advance
