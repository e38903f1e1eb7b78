"""What every benchmark shares: clocks, child processes and one table.

It imports nothing heavy, because Linux starts a child's record of peak memory at its parent's.
"""

import contextlib
import math
import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

Result = TypeVar("Result")

ADS6311 = (sys.executable, "-m", "ads6311")
LONG = bool(os.environ.get("BENCH_LONG"))  # `make bench-long`: the full soak, and all of the station's units
SPAWN = multiprocessing.get_context("spawn")

_missed: list[str] = []


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float | None = None


def timed(work: Callable[[], object]) -> Cost:
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    work()
    return Cost(time.perf_counter() - wall_s, time.process_time() - cpu_s)


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*(None if None in column else statistics.median(column) for column in zip(*costs, strict=True)))


def typical(work: Callable[[], object], seconds: float = 0.5) -> Cost:
    """The median of the calls that fit in this time, after one that fills the caches."""
    work()
    costs, end_s = [], time.perf_counter() + seconds
    while not costs or time.perf_counter() < end_s:
        costs.append(timed(work))
    return median(costs)


def command(*words: object, **variables: str) -> Cost:
    """Run a program to its end. The CPU time includes its children's, and the memory is that of the largest."""
    with _running(words, variables, None) as (_, costs):
        pass
    return costs[0]


@contextlib.contextmanager
def serving(*words: object) -> Iterator[list[Cost]]:
    """Run a server from its first line of output until the block ends. The list then has its cost up to that line."""
    began_s = time.perf_counter()
    with _running(words, {}, subprocess.PIPE) as (child, costs):
        try:
            child.stdout.readline()
            ready_s = time.perf_counter() - began_s
            yield costs
        finally:
            os.kill(child.pid, signal.SIGINT)
    costs[0] = costs[0]._replace(wall_s=ready_s)


@contextlib.contextmanager
def _running(
    words: Sequence[object], variables: dict[str, str], stdout: int | None
) -> Iterator[tuple[Any, list[Cost]]]:
    arguments, costs, began_s = [str(word) for word in words], [], time.perf_counter()
    options = {"env": os.environ | variables, "stdin": subprocess.DEVNULL}
    # A shell starts a background job with SIGINT ignored, which its children would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(arguments, stdout=stdout or log, stderr=log, **options) as child,
    ):
        yield child, costs
        _, status, usage = os.wait4(child.pid, 0)
        costs.append(Cost(time.perf_counter() - began_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6))
        if status:
            log.seek(0)
            raise RuntimeError(f"`{' '.join(arguments)}` failed:\n{log.read()[-2000:]}")


def peak_mb() -> float:
    """The most resident memory that this process has had."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def fresh(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call it in a new interpreter, so that `peak_mb` is its own. The rows that it prints count here."""
    ours, theirs = SPAWN.Pipe()
    child = SPAWN.Process(target=_answer, args=(theirs, function, arguments))
    child.start()
    theirs.close()
    try:
        result, missed = ours.recv()
    except EOFError:
        raise RuntimeError(f"{function.__name__} failed in its process.") from None
    finally:
        child.join()
    _missed.extend(missed)
    return result


def _answer(parent: Connection, function: Callable[..., object], arguments: tuple[Any, ...]) -> None:
    parent.send((function(*arguments), _missed))


def heading(title: str) -> None:
    print(f"\n{title:56}{'measured':>10}{'':10}{'target':>10}{'peak MB':>9}  baseline or limit", flush=True)


def row(
    name: str,
    value: float,
    unit: str = "",
    *,
    most: float | None = None,
    least: float | None = None,
    peak_mb: float | None = None,
    most_mb: float = math.inf,
    beside: str = "",
) -> None:
    """Print a figure, and remember it if it misses its target."""
    met = (most is None or value <= most) and (least is None or value >= least) and (peak_mb or 0) <= most_mb
    target = f"<= {figure(most)}" if most is not None else f">= {figure(least)}" if least is not None else ""
    memory = "" if peak_mb is None else f"{peak_mb:.0f}" + f">{most_mb:.0f}" * (peak_mb > most_mb)
    line = f"  {name:54}{figure(value):>10} {unit:9}{target:>10}{memory:>9}  {beside}"
    print(line.rstrip() + "  MISSED" * (not met), flush=True)
    if not met:
        _missed.append(name)


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def finish() -> NoReturn:
    """Exit with status 1 if any row missed its target."""
    sys.exit(f"Missed: {'; '.join(_missed)}" if _missed else 0)
