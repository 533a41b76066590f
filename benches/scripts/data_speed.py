"""Times reading, converting and scoring against plain Python and seqeval, and checks that the results are equal.

Usage: python benches/scripts/data_speed.py target/release/slotwise [--sentences N] [--scored N] [--runs N]
Needs `pip install seqeval`. The sentences are generated from a fixed seed.
"""

import argparse
import filecmp
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SLOTS = ["cuisine", "location", "price", "rating", "opening_hours", "dish", "amenity", "restaurant_name"]


def generate(path: Path, sentences: int, noise: float) -> None:
    """Writes CoNLL of about 10 tokens and 2 spans a sentence. Noise changes tags, never words."""
    words_rng, noise_rng = random.Random(1), random.Random(2)
    words = ["".join(words_rng.choices("etaoinshrdlu", k=words_rng.randint(2, 8))) for _ in range(5000)]
    any_tag = ["O"] + [f"{prefix}-{slot}" for slot in SLOTS for prefix in "BI"]
    with path.open("w", encoding="utf-8") as out:
        for _ in range(sentences):
            tags: list[str] = []
            for slot in words_rng.choices(SLOTS, k=words_rng.randint(1, 3)):
                tags += ["O"] * words_rng.randint(1, 5) + [f"B-{slot}"] + [f"I-{slot}"] * words_rng.randint(0, 2)
            if noise:
                tags = [noise_rng.choice(any_tag) if noise_rng.random() < noise else tag for tag in tags]
            tokens = words_rng.choices(words, k=len(tags))
            out.write("".join([f"{token}\t{tag}\n" for token, tag in zip(tokens, tags, strict=True)]) + "\n")


def read_conll(path: str) -> Iterator[list[list[str]]]:
    rows: list[list[str]] = []
    with open(path, encoding="utf-8") as lines:
        for line in lines:
            if cells := line.split():
                rows.append(cells)
            elif rows:
                yield rows
                rows = []


def python_convert(path: str) -> None:
    for rows in read_conll(path):
        text = " ".join(token for token, _ in rows)
        slots: list[dict[str, Any]] = []
        start, previous = 0, ""
        for token, tag in rows:
            end, slot = start + len(token), tag[2:]
            if tag[0] == "I" and slot == previous:
                slots[-1].update(value=text[slots[-1]["start"] : end], end=end)
            elif slot:
                slots.append({"slot": slot, "value": token, "start": start, "end": end})
            start, previous = end + 1, slot
        sys.stdout.write(json.dumps({"text": text, "slots": slots}, separators=(",", ":")) + "\n")


def python_score(predicted: str, gold: str) -> None:
    from seqeval.metrics import classification_report

    true, guessed = ([[tag for _, tag in rows] for rows in read_conll(path)] for path in (gold, predicted))
    start = time.process_time()
    sys.stdout.write(classification_report(true, guessed))
    print(f"  of which in classification_report: {time.process_time() - start:.2f} s of CPU", file=sys.stderr)


def measure(name: str, command: list[str | Path], output: Path, runs: int) -> tuple[float, float]:
    """Returns the least wall and CPU seconds of some runs."""
    walls, cpus = [], []
    for _ in range(runs):
        with output.open("wb") as out:
            before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
            subprocess.run(command, stdout=out, check=True)
            walls.append(time.perf_counter() - start)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpus.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    print(f"{name}: {min(walls):.3f} s wall, {min(cpus):.3f} s CPU", flush=True)
    return min(walls), min(cpus)


def compare(ours: tuple[float, float], theirs: tuple[float, float]) -> None:
    print(f"same output; {theirs[0] / ours[0]:.1f}x by wall time, {theirs[1] / ours[1]:.1f}x by CPU time\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--sentences", type=int, default=1_000_000)
    parser.add_argument("--scored", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    python: list[str | Path] = [sys.executable, __file__]
    with tempfile.TemporaryDirectory() as folder:
        gold, predicted, ours, theirs = (Path(folder, name) for name in ("gold", "predicted", "ours", "theirs"))
        for sentences in (args.sentences // 4, args.sentences):
            generate(gold, sentences, 0)
            rust = measure(f"convert {sentences}", [args.binary, "convert", gold, "--to", "jsonl"], ours, args.runs)
        plain = measure("plain Python", [*python, "python-convert", gold], theirs, args.runs)
        assert filecmp.cmp(ours, theirs, shallow=False), "the conversions differ"
        compare(rust, plain)

        generate(gold, args.scored, 0)
        generate(predicted, args.scored, 0.1)
        rust = measure(f"eval {args.scored}", [args.binary, "eval", "--predictions", predicted, gold], ours, args.runs)
        plain = measure("seqeval", [*python, "python-score", predicted, gold], theirs, args.runs)
        assert ours.read_text().startswith(theirs.read_text()), "the tables differ"
        compare(rust, plain)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["python-convert", path]:
            python_convert(path)
        case ["python-score", predicted_path, gold_path]:
            python_score(predicted_path, gold_path)
        case _:
            main()
