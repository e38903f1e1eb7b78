"""A job for each input: where its depth goes, its drafts, and its receipt."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import filelock

import ads6311
from ads6311.convert import Conversion
from ads6311.dsp.deglarer import check_method
from ads6311.export import check_output
from ads6311_core.atomic import atomic_write
from ads6311_core.errors import Error, InputError

STATE = ".ads6311-batch"  # in the output folder: a receipt for each finished input, and the drafts of the others


@dataclass(frozen=True)
class Outcome:
    """What became of one input."""

    source: str
    files: tuple[str, ...] = ()
    frames: int = 0
    resumed: bool = False
    """An earlier run had finished it."""
    error: str | None = None


@dataclass(frozen=True)
class Job:
    source: str
    folder: Path
    name: Path
    """Of its output, below `folder`."""
    conversion: Conversion
    stamp: str
    """Changes with the input, the calibration, the options or the version."""

    @property
    def receipt(self) -> Path:
        return self.folder / STATE / f"{_digest(str(self.name))}.json"

    @property
    def size_bytes(self) -> int:
        return sum(size for size, _ in _version(Path(self.source)))

    @property
    def deaths(self) -> int:
        """How many workers died on it in this run. Each left its drafts."""
        return len(list((self.folder / STATE / "drafts").glob(f"{self.receipt.stem}-*")))


def plan(inputs: Iterable[str | os.PathLike[str]], folder: Path, suffix: str, conversion: Conversion) -> list[Job]:
    """Outputs lie below `folder` as the inputs do below their common parent."""
    check_method(conversion.method)
    if conversion.calibration:  # one error now is better than the same for every input
        ads6311.Calibration.load(conversion.calibration)
    if conversion.lens:
        ads6311.Lens.load(conversion.lens)
    shared = {key: Path(path).resolve() for key in ("calibration", "lens") if (path := getattr(conversion, key))}
    conversion = dataclasses.replace(
        conversion, calibration=shared.get("calibration"), lens=shared.get("lens"), threads=conversion.threads or 1
    )
    options = (ads6311.__version__, dataclasses.replace(conversion, threads=None), *map(_version, shared.values()))
    sources = list(dict.fromkeys(source for given in inputs for source in _expand(os.fspath(given), folder)))
    if not sources:
        raise InputError("There is nothing to de-glare. Give recordings, or folders that hold some.")
    parents = [Path(source).parent for source in sources if "://" not in source]
    root, jobs = os.path.commonpath(parents) if parents else "", dict[Path, Job]()
    for source in sources:
        name = Path(f"sim-{_digest(source)}") if "://" in source else Path(source).relative_to(root).with_suffix("")
        name = name.with_name(name.name + suffix)
        if name in jobs or str(folder / name) in sources:
            other = jobs[name].source if name in jobs else "an input"
            raise InputError(f"The depth of {source} would replace {name}, of {other}. Choose another output folder.")
        jobs[name] = Job(source, folder, name, conversion, _digest(repr((options, _version(Path(source))))))
    return list(jobs.values())


def _expand(given: str, output: Path) -> list[str]:
    if "://" in given:
        return [given]
    path = Path(given).resolve()
    found = [it for it in path.rglob("*") if it.suffix.lower() == ".mcap" and it.is_file()] if path.is_dir() else []
    # A folder with no recording may be a dump of frames.
    return sorted(str(it) for it in found if output == path or output not in it.parents) or [str(path)]


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _version(path: Path) -> list[tuple[int, int]]:
    """The size and time of a file, or of those in a folder."""
    with contextlib.suppress(OSError):
        return [
            (it.st_size, it.st_mtime_ns) for it in map(Path.stat, sorted(path.iterdir()) if path.is_dir() else [path])
        ]
    return []


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other runs out of the folder, and sweep up the drafts that killed workers leave."""
    drafts = folder / STATE / "drafts"
    with contextlib.ExitStack() as stack:
        try:
            drafts.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(folder / STATE / "lock").acquire(blocking=False))
            shutil.rmtree(drafts, ignore_errors=True)
            drafts.mkdir(exist_ok=True)
        except filelock.Timeout as error:
            raise InputError(f"Another batch is writing to {folder}. Wait for it, or choose another folder.") from error
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
        stack.callback(shutil.rmtree, drafts, ignore_errors=True)
        yield


def earlier(job: Job) -> Outcome | None:
    """The outcome of an earlier run that still stands."""
    try:
        receipt = json.loads(job.receipt.read_bytes())
        source, stamp, frames = receipt["source"], receipt["stamp"], receipt["frames"]
        files = tuple(str(job.folder / name) for name in receipt["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
    there = [Path(file).is_file() for file in files]
    if source != job.source and any(there):
        return Outcome(job.source, error=f"{job.name} holds the depth of {source}. Choose another output folder.")
    return Outcome(job.source, files, frames, resumed=True) if all(there) and stamp == job.stamp else None


def work(job: Job) -> Outcome:
    """On a worker. Files appear under their names only when all are written, and the receipt after them."""
    try:
        with tempfile.TemporaryDirectory(prefix=f"{job.receipt.stem}-", dir=job.folder / STATE / "drafts") as drafts:
            frames, written = job.conversion.run(job.source, Path(drafts, job.name.name))
            names = [str(job.name.with_name(draft.name)) for draft in written]
            (job.folder / job.name).parent.mkdir(parents=True, exist_ok=True)
            job.receipt.unlink(missing_ok=True)
            for draft, name in zip(written, names, strict=True):
                check_output(job.folder / name)
                draft.replace(job.folder / name)
        with atomic_write(job.receipt) as file:
            file.write(
                json.dumps({"source": job.source, "stamp": job.stamp, "frames": frames, "files": names}).encode()
            )
    except (Error, OSError) as error:
        return Outcome(job.source, error=str(error))
    return Outcome(job.source, tuple(str(job.folder / name) for name in names), frames)
