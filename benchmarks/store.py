"""The store under eight writers that get killed, and its look-up time, on both databases. Exits 1 on a miss.

PostgreSQL is the server in $ADS6311_TEST_POSTGRES, or else a throwaway one that .ci/with-postgres starts.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import random
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import sqlalchemy as sa
from harness import finish, heading, row, typical
from harness.inputs import MEASUREMENTS, fill_store

import ads6311
from ads6311 import Calibration
from ads6311.store import Store, find_calibration, schema
from ads6311.store.address import locate

PROJECT = Path(__file__).resolve().parents[1]
WRITERS = 8
SHARED_SERIALS = 3  # few, so that the writers compete for revision numbers
KILL_WITHIN_S = 0.003  # of the start of an INSERT or a COMMIT: about as long as either takes
LOOKUP_TARGET_MS = 50
PROBES = 5  # units with a calibration of their own. The others share one


def make_calibration() -> Calibration:
    """The saved sample, filled with noise to the 1 MB of a fitted calibration."""
    sample, rng = Calibration.load(PROJECT / "tests/sdk/calibration/format-1.cal"), np.random.default_rng(0)
    fields = sample.model_dump()
    fields["skew_ns"], fields["dark_hz"], fields["near_peak"]["flux"] = rng.random((3, *sample.skew_ns.shape))
    fields["gsf"] |= {"modes": rng.random((16, *sample.gsf.modes.shape[1:])), "weights": rng.random((4, 4, 16))}
    return Calibration.model_validate(fields)


def marked(calibration: Calibration, serial: str, mark: int) -> Calibration:
    return calibration.model_copy(update={"serial": serial, "exposure_unit_ns": float(mark)})


def connect(url: str) -> contextlib.AbstractContextManager[sa.Connection]:
    return sa.create_engine(locate(url).url, poolclass=sa.NullPool).begin()


def write(url: str, calibration: Calibration, marks: range, log: Path, doomed: bool) -> None:
    """One process. It logs each acknowledgement, and if doomed is killed at a random moment of its last write."""

    def arm(*_: object) -> None:
        threading.Timer(random.uniform(0, KILL_WITHIN_S), os.kill, (os.getpid(), signal.SIGKILL)).start()

    def arm_at_insert(_connection: object, _cursor: object, statement: str, *_: object) -> None:
        if statement.startswith("INSERT"):
            arm()

    store = Store(url)
    with log.open("a", buffering=1) as file:
        for mark in marks:
            if doomed and mark == marks[-1]:
                sa.event.listen(sa.Engine, *random.choice([("before_cursor_execute", arm_at_insert), ("commit", arm)]))
            unit = marked(calibration, f"SHARED-{mark % SHARED_SERIALS}", mark)
            added = store.add(unit, note=str(mark), measurements=MEASUREMENTS)
            print(added.serial, added.revision, mark, file=file)


def survive(url: str, calibration: Calibration, folder: Path, rounds: int) -> None:
    log, per_round = folder / f"{secrets.token_hex(4)}.log", 2
    starts, fork = itertools.count(1, per_round), multiprocessing.get_context("fork")
    exits = []
    for _ in range(rounds):
        writers = [
            fork.Process(target=write, args=(url, calibration, range(first, first + per_round), log, index % 2 == 0))
            for index, first in zip(range(WRITERS), starts, strict=False)
        ]
        for writer in writers:
            writer.start()
        for writer in writers:
            writer.join()
            exits.append(writer.exitcode)

    store = Store(url)
    acknowledged = {tuple(line.split()) for line in log.read_text().splitlines()}
    kept = list(store)
    whole = set()
    for each in kept:
        with contextlib.suppress(ads6311.Error):
            if store.read(each) == marked(calibration, each.serial, int(each.note)):
                whole.add((each.serial, str(each.revision), each.note))
    with connect(url) as connection:
        payloads = connection.scalar(sa.select(sa.func.count()).select_from(schema.payloads))
    lost, partial = len(acknowledged - whole), len(kept) - len(whole) + abs(payloads - len(kept))
    killed, crashed = exits.count(-signal.SIGKILL), sum(code not in (0, -signal.SIGKILL) for code in exits)
    cut_short = len(exits) * per_round - len(acknowledged)
    committed = f"{killed} writers killed; {len(whole - acknowledged)} of these had been committed"
    row(f"writes cut short, of {WRITERS} writers at once", cut_short, least=1, beside=committed)
    row("records lost", lost, f"of {len(acknowledged)}", most=0)
    row("partial records", partial, most=0)
    row("writers that failed", crashed, most=0)


def look_up(url: str, calibration: Calibration, folder: Path, records: int) -> None:
    store = Store(url)
    fill_store(url, calibration, records)
    serials = [f"U{index * records // 2 // PROBES:06}" for index in range(PROBES)]
    for serial in serials:
        store.add(marked(calibration, serial, 1), measurements=MEASUREMENTS)
    calibration.save(folder / "unit.cal")

    def find() -> None:
        found = find_calibration(serial := random.choice(serials), url)
        assert found is not None and found.serial == serial

    found_ms, file_ms = (1e3 * typical(work).wall_s for work in (find, lambda: Calibration.load(folder / "unit.cal")))
    row(
        f"connect and look up among {records:,} records",
        found_ms,
        "ms",
        most=LOOKUP_TARGET_MS,
        beside=f"from a file: {file_ms:.1f}",
    )


@contextlib.contextmanager
def scratch_schema(server: str) -> Iterator[str]:
    name = f"benchmark_{secrets.token_hex(8)}"
    with connect(server) as connection:
        connection.execute(sa.schema.CreateSchema(name))
    try:
        yield sa.make_url(server).update_query_dict({"options": f"-csearch_path={name}"}).render_as_string(False)
    finally:
        with connect(server) as connection:
            connection.execute(sa.schema.DropSchema(name, cascade=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=5, help="of eight writers, half of which are killed")
    parser.add_argument("--sqlite-only", action="store_true")
    options = parser.parse_args()
    server = os.environ.get("ADS6311_TEST_POSTGRES", "")
    if not server and not options.sqlite_only:
        sys.exit(subprocess.call(["bash", PROJECT / ".ci/with-postgres", sys.executable, *sys.argv]))

    calibration = make_calibration()
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as held:
        folder, tempfile.tempdir = Path(scratch), scratch  # so that the killed leave nothing elsewhere
        urls = {"SQLite": str(folder / "store.sqlite")}
        if not options.sqlite_only:
            Store(server)  # names the extra, if the driver is missing
            urls["PostgreSQL"] = held.enter_context(scratch_schema(server))
        for name, url in urls.items():
            heading(f"Store on {name}")
            survive(url, calibration, folder, options.rounds)
            look_up(url, calibration, folder, options.records)
    finish()


if __name__ == "__main__":
    main()
