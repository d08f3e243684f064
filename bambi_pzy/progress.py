"""A progress bar that appears only once work has proved slow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Timer

from rich.console import Console
from rich.progress import Progress

DELAY = 1.5  # seconds


@contextmanager
def progress(description: str, *, enabled: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share of the work done. Until then, the bar pulses."""
    shown: list[Progress] = []

    def show() -> None:
        bar = Progress(console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False)
        bar.add_task(description, total=None)
        bar.start()
        shown.append(bar)

    def report(share: float) -> None:
        for bar in shown:
            bar.update(bar.task_ids[0], total=1, completed=share)

    timer = Timer(DELAY, show)
    if enabled:
        timer.start()
    try:
        yield report
        report(1)
    finally:
        timer.cancel()
        if enabled:
            timer.join()
        for bar in shown:
            bar.stop()
