"""Times one model through the command line, the library, Python and the server, and overloads the server.

    python benches/scripts/interfaces.py MODEL TEST [--slotwise PATH] [--seconds N]

Needs the slotwise package, and Linux for the memory figures. It talks only to the server that it starts, on loopback.
"""

import argparse
import asyncio
import itertools
import json
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import slotwise

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]
CLIENTS, MAX_CONNECTIONS, OVERLOAD_SECONDS = 32, 900, 10


class Load:
    def __init__(self, port: int, expected: list[dict[str, Any]]) -> None:
        self.port, self.questions = port, itertools.cycle(expected)
        self.idle: list[Connection] = []
        self.milliseconds: dict[int, list[float]] = defaultdict(list)

    async def ask(self, expected: dict[str, Any]) -> None:
        began, body = time.perf_counter(), json.dumps({"text": expected["text"]}).encode()
        reader, writer = self.idle.pop() if self.idle else await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(b"POST /tag HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        head = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
        status = int(head[9:12])
        self.milliseconds[status].append(1e3 * (time.perf_counter() - began))
        self.idle.append((reader, writer))
        assert status != 200 or json.loads(answer) == expected, answer

    async def steady(self, clients: int, seconds: float) -> None:
        async def client(until: float) -> None:
            while time.perf_counter() < until:
                await self.ask(next(self.questions))

        await asyncio.gather(*(client(time.perf_counter() + seconds) for _ in range(clients)))

    async def at_rate(self, rate: float, seconds: float) -> None:
        began, sent, pending = time.perf_counter(), 0, set[asyncio.Task[None]]()
        while (elapsed := time.perf_counter() - began) < seconds:
            while sent < rate * elapsed and len(pending) < MAX_CONNECTIONS:
                pending.add(asyncio.create_task(self.ask(next(self.questions))))
                sent += 1
            await asyncio.sleep(0.002)
            for task in [task for task in pending if task.done()]:
                pending.remove(task)
                task.result()
        await asyncio.gather(*pending)

    def report(self, name: str) -> dict[int, list[float]]:
        found, self.milliseconds = self.milliseconds, defaultdict(list)
        for status, times in sorted(found.items()):
            median, p99 = statistics.median(times), sorted(times)[len(times) * 99 // 100]
            print(f"{name}: {len(times)} with status {status}, median {median:.2f} ms, 99th percentile {p99:.1f} ms")
        while self.idle:
            self.idle.pop()[1].close()
        return found


async def exercise(server: subprocess.Popen[str], load: Load, sample: list[Any], rate: float, seconds: float) -> None:
    def megabytes() -> float:
        return int(Path(f"/proc/{server.pid}/status").read_text().split("VmRSS:")[1].split()[0]) * 1024 / 1e6

    memory, began = [], time.perf_counter()
    for _ in range(6):
        await load.steady(CLIENTS, seconds / 6)
        memory.append(f"{megabytes():.0f}")
    served = len(load.report(f"{CLIENTS} clients")[200]) / (time.perf_counter() - began)
    print(f"  {served:.0f} a second, {served / rate:.0%} of the command line; memory {', '.join(memory)} MB")
    for expected in sample:
        await load.ask(expected)
    load.report("one client")
    await load.at_rate(10 * served, OVERLOAD_SECONDS)
    load.report(f"{10 * served:.0f} a second for {OVERLOAD_SECONDS} s")
    await load.steady(1, 2)
    load.report("one client afterwards")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("test", help="labelled sentences to tag")
    parser.add_argument("--slotwise", default="target/release/slotwise")
    parser.add_argument("--seconds", type=float, default=60)
    args = parser.parse_args()

    def run(*arguments: str, lines: str = "") -> tuple[str, float]:
        began = time.perf_counter()
        output = subprocess.check_output([args.slotwise, *arguments], input=lines, text=True)
        return output, time.perf_counter() - began

    texts = [json.loads(line)["text"] for line in run("convert", args.test, "--to", "jsonl")[0].splitlines()]
    start_up = statistics.median(run("tag", "-m", args.model, texts[0])[1] for _ in range(5))
    output, seconds = run("tag", "-m", args.model, lines="\n".join(texts * 2))
    expected, rate = [json.loads(line) for line in output.splitlines()], 2 * len(texts) / (seconds - start_up)
    print(f"command line: first answer after {start_up:.2f} s, then {rate:.0f} sentences a second")

    model, began = slotwise.load(args.model), time.perf_counter()
    assert model.tag_many(texts * 2) == expected
    python_rate = 2 * len(texts) / (time.perf_counter() - began)
    print(f"Python: {python_rate:.0f} sentences a second, {python_rate / rate:.0%} of the command line")

    with tempfile.TemporaryDirectory() as folder:
        library = json.loads(run("bench", "-m", args.model, "--test", args.test, "-o", folder, "--json")[0])[0]
    print(f"library: {library['sentences_per_second']['mean']:.0f} sentences a second", end=", ")
    print(f"median {library['median_ms']['mean']:.2f} ms for one")

    command = [args.slotwise, "serve", "-m", args.model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            load = Load(int(server.stderr.readline().rsplit(":", 1)[1]), expected)
            timed_by_bench = expected[: len(texts) : -(-len(texts) // 200)]
            asyncio.run(exercise(server, load, timed_by_bench, rate, args.seconds))
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
