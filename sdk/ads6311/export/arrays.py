"""Depth frames as NumPy arrays."""

import contextlib
import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ads6311.dsp.depth import DepthFrame

_IMAGES = ("range_m", "status", "intensity", "confidence", "blinded_range_m", "clear_range_m", "reflectivity")


def write_npz(depths: Iterable[DepthFrame], file: BinaryIO, scratch: Path) -> None:
    """Each image as [frame, 192, 256], and `sequence` [frame], of one frame or more.

    A zip file takes its members one after another, so each waits in a nameless file in `scratch`.
    """
    with contextlib.ExitStack() as stack:
        spools = {name: stack.enter_context(tempfile.TemporaryFile(dir=scratch)) for name in (*_IMAGES, "sequence")}
        count = 0
        for depth in depths:
            count += 1
            arrays = {name: getattr(depth, name) for name in _IMAGES} | {"sequence": np.int64(depth.frame.sequence)}
            for name, array in arrays.items():
                spools[name].write(array.tobytes())
        archive = stack.enter_context(zipfile.ZipFile(file, "w"))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                header = {"descr": array.dtype.str, "fortran_order": False, "shape": (count, *array.shape)}
                np.lib.format.write_array_header_1_0(member, header)
                spools[name].seek(0)
                shutil.copyfileobj(spools[name], member)
