import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm.auto import tqdm


@contextmanager
def listening(shown: bool | None = None) -> Iterator[Callable[[str, int, int | None], None]]:
    """Draws a bar for each stage of a native job, by default only for a person, and turns notices into warnings."""
    bars: dict[str, Any] = {}

    def listen(text: str, done: int, total: int | None) -> None:
        if total is None:
            warnings.warn(text, stacklevel=3)
            return
        if text not in bars:
            bars[text] = tqdm(desc=text, total=total, leave=False, disable=None if shown is None else not shown)
        bars[text].update(done - bars[text].n)
        if done >= total:
            bars.pop(text).close()

    try:
        yield listen
    finally:
        for bar in bars.values():
            bar.close()
