"""Every feature through the API and the command line, on small and large inputs. Exits 1 on a miss.

features.toml is the table of cases, and describes its keys. Each row is a new process, with warm caches.
"""

import argparse
import collections
import contextlib
import functools
import itertools
import os
import random
import shlex
import shutil
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from harness import ADS6311, Cost, command, figure, finish, fresh, heading, peak_mb, row, serving, timed, typical

import ads6311

Case = dict[str, Any]

MOST_MB = 500
FLOORS = {  # what a command pays before it can do anything
    "Python": "pass",
    "pydantic": "import numpy, pydantic.main",
    "SQLAlchemy": "import numpy, pydantic.main, sqlalchemy",
    "numba": "import pydantic.main, numba; numba.njit(lambda: 0)()",
}


def read_cases() -> Iterator[Case]:
    for section, cases in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).items():
        for case in cases:
            for each in case.pop("each", [{}]):
                yield (
                    {"section": section}
                    | {key: value.format_map(each) if isinstance(value, str) else value for key, value in case.items()}
                    | each
                )


def drain(items: Iterable[object], count: int | None = None) -> None:
    collections.deque(itertools.islice(items, count), maxlen=0)


def write_plainly(sizes: list[int]) -> None:
    """As many files and bytes, each synced to the disk as ours are."""
    block = memoryview(bytes(1 << 20))
    for size in sizes:
        with Path("out/plain").open("wb", buffering=0) as file:
            for start in range(0, size, len(block)):
                file.write(block[: size - start])
            os.fsync(file.fileno())


def read_plainly(path: str) -> None:
    for each in Path(path).iterdir() if Path(path).is_dir() else [Path(path)]:
        with each.open("rb", buffering=0) as file:
            drain(iter(functools.partial(file.readinto, bytearray(1 << 20)), 0))


def clear_output() -> None:
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()


def run_api(case: Case) -> tuple[Cost, Cost | None]:
    """The cost of the case's call, and of its baseline."""
    with contextlib.ExitStack() as stack:
        names = {**globals(), "ads6311": ads6311, "enter": stack.enter_context}
        exec(case.get("setup", ""), names)

        def measure(key: str) -> Cost:
            work = functools.partial(exec, compile(case[key], case["name"], "exec"), names)
            return timed(work) if case.get("once") else typical(work, 0.2)

        cost = measure("api")._replace(peak_mb=peak_mb())
        names["written"] = [each.stat().st_size for each in Path("out").rglob("*") if each.is_file()]
        return cost, measure("baseline") if "baseline" in case else None


def run_cli(case: Case) -> Cost:
    words = shlex.split(case["cli"])
    words = [sys.executable, *words[1:]] if words[0] == "python" else [*ADS6311, *words]
    if case.get("serves"):
        with serving(*words) as costs:
            pass
        return costs[0]
    return command(*words, **case.get("environment", {}))


def run_case(case: Case, floors: dict[str, Cost], clock: str) -> None:
    most_mb, per = case.get("most_mb", MOST_MB), case.get("frames", 1)
    if "api" in case:
        clear_output()
        cost, baseline = fresh(run_api, case)
        most_ms, beside = case.get("api_ms"), case.get("beside", "")
        if baseline:
            baseline_ms = 1e3 * getattr(baseline, clock) / per
            beside += f": {figure(baseline_ms)}"
            most_ms = baseline_ms / case["speedup"] if "speedup" in case else most_ms
        unit = "ms/frame" if "frames" in case else "ms"
        value_ms = 1e3 * getattr(cost, clock) / per
        row(f"API {case['name']}", value_ms, unit, most=most_ms, peak_mb=cost.peak_mb, most_mb=most_mb, beside=beside)
    if "cli" in case:
        clear_output()
        cost, floor = run_cli(case), case.get("floor", "numba")
        beside = f"starting {floor}: {getattr(floors[floor], clock):.2f} s, {floors[floor].peak_mb:.0f} MB"
        value_s, most_s = getattr(cost, clock), case.get("cli_s")
        row(f"CLI {case['name']}", value_s, "s", most=most_s, peak_mb=cost.peak_mb, most_mb=most_mb, beside=beside)


def prepare(seed: int) -> None:
    from harness import inputs

    inputs.prepare(seed)


def commands_without_a_case(cases: list[Case]) -> list[str]:
    import typer.main

    from ads6311.cli import app

    groups = typer.main.get_command(app).commands
    names = [f"{name} {each}".strip() for name, group in groups.items() for each in getattr(group, "commands", [""])]
    return [name for name in names if not any(case.get("cli", "").startswith(name) for case in cases)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases with one of these in their name or section")
    parser.add_argument("--seed", type=int, default=random.randrange(10_000), help="of the scenes")
    parser.add_argument("--cpu", action="store_true", help="give CPU time, which a busy machine disturbs less")
    parser.add_argument("--keep", type=Path, help="a folder for the inputs, to use them again")
    options, cases = parser.parse_args(), list(read_cases())
    chosen = [it for it in cases if any(word in f"{it['section']} {it['name']}" for word in options.words or [""])]
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(options.keep or scratch):
        os.environ.update(XDG_DATA_HOME=str(Path("out").resolve()), ADS6311_STORE=str(Path("out/store").resolve()))
        if not Path("unit.cal").exists():
            print(f"Making the inputs, with seed {options.seed}", flush=True)
            fresh(prepare, options.seed)
        floors = {name: command(sys.executable, "-c", program) for name, program in FLOORS.items()}
        for section, group in itertools.groupby(chosen, lambda case: case["section"]):
            heading(section)
            with contextlib.ExitStack() as stack:
                for case in group:
                    if "rig.toml" in str(case) and not Path("rig.toml").exists():
                        stack.enter_context(serving(*ADS6311, "sim", "serve", "small.toml", "--rig", "rig.toml"))
                        stack.callback(Path("rig.toml").unlink)
                    try:
                        run_case(case, floors, "cpu_s" if options.cpu else "wall_s")
                    except RuntimeError as error:
                        row(case["name"], 1, "failure", most=0, beside=str(error))
    missing = fresh(commands_without_a_case, cases)
    row("commands without a case", len(missing), most=0, beside=", ".join(missing))
    finish()


if __name__ == "__main__":
    main()
