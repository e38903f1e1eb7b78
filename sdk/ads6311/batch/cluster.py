"""Running jobs on workers that may die."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import dask.config
import distributed
from dask.system import CPU_COUNT

from ads6311.batch.jobs import Job, Outcome, work
from ads6311_core.errors import DeviceError

MOST_DEATHS = 4  # of workers, on one input. dask's own limit is the same
CONNECT_TIMEOUT_S = 10
WORKER_TIMEOUT_S = 120  # with no worker for this long, the cluster is taken to be gone
_POLL_S = 1.0
_LOCAL_CONFIG = {
    # Or the cluster gives up a worker for good if it happens to be dead again 15 s after a death.
    "distributed.deploy.lost-worker-timeout": "1 week",
    # These wake every 10 to 20 ms, for a dashboard that is not shown.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


@contextlib.contextmanager
def connect(scheduler: str | None, workers: int | None, jobs: int) -> Iterator[Any]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set(_LOCAL_CONFIG))
        address = scheduler or stack.enter_context(
            distributed.LocalCluster(
                n_workers=min(workers or CPU_COUNT, jobs),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
            )
        )
        try:
            client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise DeviceError(f"Cannot reach the scheduler: {error}. Check its address, and that it runs.") from error
        yield stack.enter_context(client)


def run(client: Any, jobs: list[Job]) -> Iterator[Outcome]:
    """The scheduler gives a dead worker's tasks to another, and gives up on those that have seen several die."""
    finished = distributed.as_completed(raise_errors=False, loop=client.loop)
    pending: dict[Any, int] = {}
    submissions = Counter[int]()

    def submit(turn: int) -> None:
        future = client.submit(work, jobs[turn], pure=False, priority=-turn)
        pending[future] = turn
        submissions[turn] += 1
        finished.add(future)

    for turn in range(len(jobs)):
        submit(turn)
    while pending:
        with finished.thread_condition:
            if not finished.has_ready():
                finished.thread_condition.wait(_POLL_S)
        if not finished.has_ready():
            _require_workers(client)
            continue
        future = next(finished)
        job = jobs[turn := pending.pop(future)]
        if future.status == "finished":
            yield future.result()
        elif future.status != "error":
            raise DeviceError("The scheduler was lost. Run the same command again to go on.")
        elif not isinstance(error := future.exception(), distributed.KilledWorker):
            yield Outcome(job.source, error=f"Its worker failed: {error!r}")
        elif job.deaths < MOST_DEATHS and submissions[turn] <= MOST_DEATHS:
            submit(turn)  # the scheduler also blames a task that only waited in a dead worker's queue
        else:
            yield Outcome(job.source, error="Each worker that took it died. Check the workers' memory and their logs.")


def _require_workers(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT_S)
    except (OSError, RuntimeError) as error:
        raise DeviceError(f"The cluster has no worker: {error}. Start one, and run the same command again.") from error
