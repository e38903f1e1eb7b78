"""De-glaring many recordings on a dask.distributed cluster, one task each."""

import os
from collections.abc import Iterable
from pathlib import Path

from ads6311.batch.jobs import Outcome, claimed, earlier, plan
from ads6311.convert import Conversion
from ads6311.export import SUFFIXES
from ads6311.sources.base import Progress
from ads6311_core.errors import InputError
from ads6311_core.extras import require

__all__ = ["Outcome", "run_batch"]


def run_batch(
    inputs: Iterable[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    *,
    format: str = "npz",
    conversion: Conversion | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> list[Outcome]:
    """De-glare each input into the folder `output`, except those that an earlier run finished in the same way.

    A folder among the inputs stands for the recordings below it. A bad input is reported in its outcome, and does not
    stop the rest. Without a `scheduler` address, a local cluster of `workers` processes runs (default: one a core);
    they import the calling script, which so needs its `if __name__ == "__main__":`.
    """
    require("distributed", "batch")
    from ads6311.batch import cluster

    folder = Path(output).resolve()
    suffix = "." + format.lower().removeprefix(".")
    if suffix not in SUFFIXES:
        raise InputError(f"There is no format {format!r}. Choose one of: {', '.join(it[1:] for it in SUFFIXES)}.")
    if scheduler and workers:
        raise InputError("A scheduler brings its own workers. Give either its address or a number of workers.")
    jobs = plan(inputs, folder, suffix, conversion or Conversion())
    with claimed(folder):
        outcomes = {job.source: outcome for job in jobs if (outcome := earlier(job))}
        # The largest go first, so that no worker is left alone with one at the end.
        waiting = sorted((job for job in jobs if job.source not in outcomes), key=lambda job: -job.size_bytes)
        if waiting:
            with cluster.connect(scheduler, workers, len(waiting)) as client:
                for outcome in cluster.run(client, waiting):
                    outcomes[outcome.source] = outcome
                    if progress:
                        progress("De-glaring", len(outcomes) / len(jobs))
    return [outcomes[job.source] for job in jobs]
