"""Times every method through the command, the library, the server and Python, on small and large inputs.

    python benches/scripts/matrix.py DATA [--methods inverse,inverse:fast,...] [--seconds N] [--largest]

DATA is one file of labelled sentences. The first 40 and 400 train, and the others are tagged: one, then 2,000 or as
many as fit in --seconds. Training that is over --limit, or bound to be, shows as inf.
--largest adds an 80-slot schema, a line of 5,000 words and a stream of 100,000 lines.
Needs the slotwise package, `cargo build --release --bins --examples` and GNU time.
It talks only to the server that it starts, on loopback.
"""

import argparse
import itertools
import json
import math
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

import slotwise

METHODS = "inverse,inverse:fast,template,ltapnet,projection,simbert,example,taglm,transfer"
BINARIES = Path("target/release")
SMALL, LARGE, TEXTS, TIMED_OUT = 40, 400, 2000, 124


def run(*arguments: str | Path, lines: list[str] | None = None, limit: float = 0) -> tuple[float, float]:
    """The seconds and the peak megabytes of a command. Past a `limit`, it is stopped and the seconds are infinite."""
    # A child would inherit this process's peak, so a small one stands between.
    command = ["/usr/bin/time", "-f", "%M", "timeout", str(limit), BINARIES / "slotwise", *arguments]
    began, given = time.perf_counter(), "\n".join(lines or [])
    done = subprocess.run(
        command, input=given, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False
    )
    if done.returncode == TIMED_OUT:
        return math.inf, 0
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - began, int(done.stderr.split()[-1]) * 1024 / 1e6


def timed(job: Callable[[list[str]], object], texts: list[str]) -> float:
    began = time.perf_counter()
    job(texts)
    return time.perf_counter() - began


def interfaces(model: Path, texts: list[str], seconds: float) -> str:
    """Milliseconds for one sentence and sentences a second for many, through each interface."""
    loaded, one = slotwise.load(model), sorted(texts, key=len)[len(texts) // 2 :][:1]
    many = texts[: max(8, int(seconds * 8 / timed(loaded.tag_many, texts[:8])))]

    def library(lines: list[str]) -> float:
        return float(
            subprocess.check_output([BINARIES / "examples/time-library", model], input="\n".join(lines), text=True)
        )

    def both(seconds_for: Callable[[list[str]], float]) -> str:
        return (
            f"{1e3 * statistics.median(seconds_for(one) for _ in range(3)):.1f} / {len(many) / seconds_for(many):.0f}"
        )

    start_up = min(run("tag", "-m", model, lines=one)[0] for _ in range(3))
    whole, megabytes = run("tag", "-m", model, lines=many + one)
    cells = [f"{1e3 * start_up:.0f} / {len(many) / (whole - start_up):.0f}", both(library)]
    command: list[str | Path] = [BINARIES / "slotwise", "serve", "-m", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            address = server.stderr.readline().split()[-1] + "/tag"
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def post(lines: list[str]) -> object:
                return json.load(direct.open(address, json.dumps({"texts": lines}).encode()))

            cells.append(both(lambda lines: timed(post, lines)))
        finally:
            server.terminate()
    cells.append(both(lambda lines: timed(loaded.tag_many, lines)))
    return f"{len(many)} | {' | '.join(cells)} | {megabytes:.0f}"


def largest(model: Path, texts: list[str]) -> None:
    def show(name: str, *arguments: str, lines: list[str]) -> None:
        print("{}: {:.2f} s, {:.0f} MB".format(name, *run("tag", "-m", model, *arguments, lines=lines)), flush=True)

    for slots in [8, 80]:
        show(f"{slots} slots, 200 lines", "--slots", ",".join(f"kind {n}" for n in range(slots)), lines=texts[:200])
    for words in [500, 5000]:
        show(f"one line of {words} words", lines=[" ".join(" ".join(texts).split()[:words])])
    short = [" ".join(text.split()[:5]) for text in texts]
    for count in [10_000, 100_000]:
        show(f"{count} lines of up to five words", lines=list(itertools.islice(itertools.cycle(short), count)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--methods", default=METHODS, help="each as METHOD or METHOD:START")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--limit", type=float, default=60, help="the most seconds that training may take")
    parser.add_argument("--largest", action="store_true")
    args = parser.parse_args()
    convert: list[str | Path] = [BINARIES / "slotwise", "convert", args.data, "--to", "jsonl"]
    lines = subprocess.check_output(convert, text=True).splitlines()
    texts = [json.loads(line)["text"] for line in itertools.islice(itertools.cycle(lines[LARGE:]), TEXTS)]
    print(f"| | train {SMALL}, s | train {LARGE}, s | tagged | command | library | server | Python | MB |")
    for contender in args.methods.split(","):
        method, _, start = contender.partition(":")
        with tempfile.TemporaryDirectory() as folder:
            data, model, trainings = Path(folder, "data.jsonl"), Path(folder, "model"), list[float]()
            train: list[str | Path] = ["train", data, "--method", method, *(["--from", start] if start else [])]
            for count, output in [(SMALL, model), (LARGE, Path(folder, "large"))]:
                data.write_text("\n".join(lines[:count]))
                is_hopeless = any(seconds > args.limit / 2 for seconds in trainings)
                trainings.append(math.inf if is_hopeless else run(*train, "-o", output, limit=args.limit)[0])
                if not model.exists():
                    run(*train, "-o", model, "--epochs", "1")
            cells = f"{trainings[0]:.1f} | {trainings[1]:.1f} | {interfaces(model, texts, args.seconds)}"
            print(f"| {contender} | {cells} |", flush=True)
            if args.largest:
                largest(model, texts)


if __name__ == "__main__":
    main()
