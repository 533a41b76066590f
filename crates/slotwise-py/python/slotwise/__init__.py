"""A few-shot slot tagger: it learns from a few dozen labelled sentences, on a CPU, in seconds."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict, cast

from . import _native
from ._native import SlotwiseError
from ._progress import listening

__all__ = ["Model", "Report", "Scores", "SlotValue", "SlotwiseError", "Tagged", "for_slots", "load", "train"]

# candle's own thread pool would compete with ours for the cores, and would not survive a fork.
os.environ.setdefault("CANDLE_NUM_THREADS", "1")

Path = str | os.PathLike[str]
Data = Path | Iterable[Path] | Iterable[Any]
"""Files or folders in any format that slotwise reads, or examples such as those that `Model.tag` returns."""


class _Found(TypedDict):
    slot: str
    value: str
    start: int
    end: int
    score: float


class SlotValue(_Found, total=False):
    """One value: `text[start:end] == value`. `canonical` is there if the value is a known synonym."""

    canonical: str


class Tagged(TypedDict):
    text: str
    slots: list[SlotValue]


class Scores(TypedDict):
    precision: float
    recall: float
    f1: float
    support: int


class Report(Scores):
    slots: dict[str, Scores]


def _strings(texts: Iterable[str], name: str) -> list[str]:
    if isinstance(texts, str):
        raise TypeError(f"{name} must be a list of strings, not one string")
    return list(texts)


def _lines_or_paths(data: Data) -> str | list[str]:
    items: list[Any] = [data] if isinstance(data, str | os.PathLike | Mapping) else list(data)
    if items and all(isinstance(item, str | os.PathLike) for item in items):
        return [os.fspath(item) for item in items]
    return "\n".join(json.dumps(item) for item in items)


class Model:
    """A model that is ready to tag. It can be shared between threads, used after a fork, and pickled."""

    def __init__(self, native: _native.Model, rounds: int | None = None, min_score: float = 0.0) -> None:
        self._native, self._options = native, (rounds, min_score)
        with listening() as listener:
            self._tagger = native.tagger(rounds, min_score, listener)

    @property
    def slots(self) -> list[str]:
        """The labels of the slots that it finds."""
        return self._native.slots()

    def tag(self, text: str) -> Tagged:
        """Finds the values in one text."""
        return self.tag_many([text])[0]

    def tag_many(self, texts: Iterable[str]) -> list[Tagged]:
        """Finds the values in each text. This is several times faster than a call for each."""
        return cast(list[Tagged], json.loads(self._tagger.tag_many(_strings(texts, "texts"))))

    def evaluate(self, data: Data) -> Report:
        """Exact-match scores on labelled sentences, from 0 to 1."""
        with listening() as listener:
            return cast(Report, json.loads(self._tagger.evaluate(_lines_or_paths(data), listener)))

    def save(self, folder: Path) -> None:
        """Saves it for `load` and the command line. Only an earlier model is ever replaced."""
        self._native.save(folder)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._native.files(), *self._options)


def _unpickle(files: dict[str, bytes], rounds: int | None, min_score: float) -> Model:
    return Model(_native.Model.from_files(files), rounds, min_score)


def load(folder: Path, *, rounds: int | None = None, min_score: float = 0.0) -> Model:
    """Loads a saved model. `rounds=1` turns the second round off; values under `min_score` are left out."""
    return Model(_native.Model.load(folder), rounds, min_score)


def for_slots(slots: Iterable[str], *, min_score: float = 0.0) -> Model:
    """A model that finds `slots` by their names alone, without any training."""
    return Model(_native.Model.for_slots(_strings(slots, "slots")), None, min_score)


def train(
    data: Data,
    *,
    start: Path | None = None,
    method: str | None = None,
    base: Path | None = None,
    seed: int = 0,
    slot_words: Mapping[str, str] | None = None,
    unlabelled: Iterable[str] = (),
    sources: Iterable[Data] = (),
    label_map: Mapping[str, str] | None = None,
    dev: Data | None = None,
    embeddings: Path | None = None,
    settings: Mapping[str, str | float | bool] | None = None,
    epochs: int | None = None,
    progress: bool | None = None,
) -> Model:
    """Trains a model. `start` is "accurate", "fast", "none" or the folder of a model, like the command's `--from`.

    `sources` are corpora from other domains, and `settings` are those of the command's `--set`.
    `progress` forces the bar on or off; by default it shows in terminals and notebooks.
    """
    if isinstance(sources, str | os.PathLike):
        sources = [sources]
    options = {
        "start": start,
        "method": method,
        "base": base,
        "seed": seed,
        "slot_words": dict(slot_words or {}),
        "unlabelled": _strings(unlabelled, "unlabelled"),
        "epochs": epochs,
        "settings": {name: str(value) for name, value in (settings or {}).items()},
        "label_map": dict(label_map or {}),
        "embeddings": embeddings,
    }
    corpora = [_lines_or_paths(source) for source in sources]
    held_out, text = None if dev is None else _lines_or_paths(dev), json.dumps(options, default=os.fspath)
    with listening(progress) as listener:
        return Model(_native.Model.train(_lines_or_paths(data), corpora, held_out, text, listener))
