"""How numba kernels are compiled, cached and spread over the cores.

Kernels are serial and release the GIL. numba's own `parallel=True` aborts after a fork and under two calling threads.
"""

import functools
import hashlib
import logging
import os
import re
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything in `fastmath=True` except the promise that there is no NaN or infinity.
_FASTMATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": _FASTMATH, "error_model": "numpy"}
_INNER = {"no_cfunc_wrapper": True, "no_cpython_wrapper": True}  # Python cannot call these, which saves compiling
_IMPORT = re.compile(r"^from (ads6311[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_kernel_names: dict[Callable[..., Any], str] = {}


class _CompileLog(event.Listener):  # type: ignore[misc]
    """Says why a first run pauses. numba sends this event only for code that is not in its cache."""

    def on_start(self, started: Any) -> None:
        if name := _kernel_names.get(started.data["dispatcher"].py_func):
            logging.getLogger("ads6311.jit").info("Compiling %s (first run only)", name)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileLog())


@functools.cache
def source_digest(module: str) -> str:
    """A short hash of a module's source, and of every module of ours that it imports, however indirectly."""
    sources: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        path = getattr(sys.modules.get(name), "__file__", None)
        if path and name not in sources:
            sources[name], imported = _read_module(path)
            waiting += imported
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:12]


@functools.cache
def _read_module(path: str) -> tuple[bytes, list[str]]:
    """Its source, and the names that it imports from our packages, some of which are modules."""
    source, imported = Path(path).read_bytes(), []
    for package, names in _IMPORT.findall(source.decode()):
        imported += [package, *(f"{package}.{name}" for name in re.findall(r"\w+", names))]
    return source, imported


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    _kernel_names[function] = function.__module__
    # numba watches only the kernel's own file, and would run stale code after a change to a helper elsewhere.
    function.__qualname__ += "_" + source_digest(function.__module__)
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # neither the install nor the home folder can be written
        return cast(Function, numba.njit(**_OPTIONS)(function))


def helper(function: Function) -> Function:
    """Compile a function that kernels call. It cannot allocate arrays, and so pays for no reference counting."""
    return cast(Function, numba.njit(_nrt=False, forceinline=True, **_INNER, **_OPTIONS)(function))


def routine(function: Function) -> Function:
    """A helper that is too long to be worth compiling into each of its callers."""
    return cast(Function, numba.njit(_nrt=False, **_INNER, **_OPTIONS)(function))


def macro(function: Function) -> Function:
    """A helper whose body becomes its caller's, so that it may return `lanes.vectors`."""
    return cast(Function, numba.njit(inline="always")(function))


@intrinsic  # type: ignore[untyped-decorator]
def claim(typing: Any, counter: Any) -> Any:
    """claim(counter), in kernels: counter[0], which is then one more, in one step that no other thread can split.

    Threads that take their work so finish together, even if one of them has to share its core.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", first, context.get_constant(counter.dtype, 1), "monotonic")

    return counter.dtype(counter), generate


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(core_count(), thread_name_prefix="ads6311")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool but none of its threads


def run_tasks(task: Callable[[int], object], count: int, threads: int | None = None) -> None:
    """Call task(0) to task(count - 1) on that many threads (default: one a core), the caller's among them."""
    remaining = iter(range(count))

    def work() -> None:
        for index in remaining:
            task(index)

    others = [_pool().submit(work) for _ in range(min(threads or core_count(), count) - 1)]
    try:
        work()
    finally:
        for other in others:
            if not other.cancel():
                other.result()
