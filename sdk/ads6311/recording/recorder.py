"""Recording a source."""

import contextlib
import logging
import os
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from ads6311.calibration import Calibration, Lens
from ads6311.dumps import Dump
from ads6311.recording import codec, layout
from ads6311.recording.samples import Sample, samples_of
from ads6311.recording.writer import FileWriter, Message, check_path
from ads6311.sources import opening
from ads6311.sources.base import Progress, Source
from ads6311.sources.sensor import Sensor
from ads6311_core.atomic import check_target
from ads6311_core.errors import CalibrationError, InputError
from ads6311_drivers.control.status import Telemetry
from ads6311_drivers.frames import Frame

FilePath = str | os.PathLike[str]
IMU_PERIOD_MS = 50
RECORDING_STEP = "Recording"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Summary:
    """What was recorded."""

    path: Path
    frames: int
    dropped: int
    """Images that the source lost between them."""
    duration_s: float
    size_bytes: int


class Recorder:
    """Writes the frames that it is given, with the source's telemetry and IMU samples, inside a `with` block.

    `calibration` and `lens` default to the source's own; `calibration=False` looks for none. A sensor's IMU is started
    at `imu_period_ms` and read by the recorder; None leaves it to the application.
    """

    def __init__(
        self,
        source: Source,
        path: FilePath,
        *,
        overwrite: bool = False,
        calibration: Calibration | FilePath | Literal[False] | None = None,
        lens: Lens | FilePath | None = None,
        imu_period_ms: int | None = IMU_PERIOD_MS,
        progress: Progress | None = None,
    ) -> None:
        check_target(path, getattr(source, "path", None))
        check_path(path, overwrite)
        self.path, self.frames, self.dropped = Path(path), 0, 0
        self._first_ns = self._last_ns = self._utc_offset_ns = 0
        self._dump = source if isinstance(source, Dump) else None
        self._strict = calibration is not None
        if isinstance(lens, str | os.PathLike):
            lens = Lens.load(lens)
        if isinstance(calibration, str | os.PathLike):
            calibration = Calibration.load(calibration)
        if calibration is None and not (calibration := source.find_calibration(progress)):
            _log.warning("No calibration was found, so %s will need one given to be de-glared.", path)
        self._calibration = calibration or None
        if calibration and calibration.lines:
            source.follow(calibration.lines)
        if lens and self._calibration and self._calibration.lens:  # which would otherwise win on replay
            self._calibration = self._calibration.model_copy(update={"lens": lens})
        description = layout.Description(
            identity=getattr(source, "identity", None),
            lens=lens or source.lens,
            pose=None if source.pose is None else source.pose.tolist(),
        )
        self._samples = samples_of(source, imu_period_ms)
        live = isinstance(source, Sensor) and source.device.real_time
        self._writer = FileWriter(path, description, _packed(self._calibration), overwrite, live)
        self._closed = False

    @property
    def duration_s(self) -> float:
        """From the first frame to the last, on the frames' clock."""
        return (self._last_ns - self._first_ns) / 1e9

    def write(self, frame: Frame) -> None:
        """Copies the frame. It is compressed and written on another thread."""
        if self._dump:
            frame = self._dump.complete(frame, self._calibration)
        time_ns = int(frame.band_time_ns.max())
        if not self.frames:
            self._check(frame)
            self._first_ns = self._last_ns = time_ns + frame.utc_offset_ns
        # Seeking needs times that never fall, even if the host's UTC is set back.
        self._last_ns, self._utc_offset_ns = max(time_ns + frame.utc_offset_ns, self._last_ns), frame.utc_offset_ns
        self._writer.put(Message(layout.FRAMES, self._last_ns, codec.encode(frame), frame.sequence))
        self.frames += 1
        self.dropped += frame.dropped_before
        for sample in self._samples.until(time_ns):
            self.write_sample(sample)

    def write_sample(self, sample: Sample) -> None:
        """Add a reading of the telemetry or the IMU that the application took itself."""
        if isinstance(sample, Telemetry):
            topic, data = layout.TELEMETRY, layout.TELEMETRY_JSON.dump_json(sample)
        else:
            topic, data = layout.IMU, layout.IMU_JSON.dump_json(sample)
        self._writer.put(Message(topic, sample.time_ns + self._utc_offset_ns, data))

    def close(self) -> None:
        """Write the index. If no frame was written, no file is left."""
        if not self._closed:
            self._closed = True
            with contextlib.closing(self._writer):
                for sample in self._samples.rest():
                    self.write_sample(sample)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check(self, frame: Frame) -> None:
        try:
            if self._calibration:
                self._calibration.check(frame)
        except CalibrationError as error:
            if self._strict:
                raise
            _log.warning("%s will not de-glare with the calibration in it. %s", self.path, error)


def record(
    source: Source | FilePath,
    path: FilePath,
    frames: int | None = None,
    seconds: float | None = None,
    overwrite: bool = False,
    *,
    calibration: Calibration | FilePath | Literal[False] | None = None,
    lens: Lens | FilePath | None = None,
    progress: Progress | None = None,
    stop: threading.Event | None = None,
) -> Summary:
    """Record until `frames`, `seconds` on the frames' clock, the source's end or `stop`, whichever comes first.

    `source` is open, or is anything that `ads6311.open` takes. However it ends, the frames so far are kept.
    """
    if (frames is not None and frames < 1) or (seconds is not None and not seconds > 0):
        raise InputError("There would be nothing to record. Give frames and seconds above 0, or leave them out.")
    check_path(path, overwrite)
    with contextlib.ExitStack() as stack:
        if not isinstance(source, Source):
            source = stack.enter_context(opening.open(source))
        recorder = stack.enter_context(
            Recorder(source, path, overwrite=overwrite, calibration=calibration, lens=lens, progress=progress)
        )
        wanted = (frames or source.frame_count) if progress else None
        elapsed_ns, previous_ns = 0, 2**63
        for frame in stack.enter_context(contextlib.closing(iter(source))):
            if not (time_ns := int(frame.band_time_ns.max())) and seconds:
                raise InputError("These frames state no time, so seconds cannot limit them. Give frames instead.")
            elapsed_ns, previous_ns = elapsed_ns + max(time_ns - previous_ns, 0), time_ns  # a replay may loop
            share = elapsed_ns / 1e9 / seconds if seconds else 0.0
            if share >= 1:
                break
            recorder.write(frame)
            if progress:
                progress(RECORDING_STEP, max(share, recorder.frames / wanted if wanted else 0))
            if recorder.frames == frames or (stop and stop.is_set()):
                break
    if not recorder.frames:
        raise InputError(f"The source gave no frame, so {path} was not written. Check the source.")
    return Summary(recorder.path, recorder.frames, recorder.dropped, recorder.duration_s, recorder.path.stat().st_size)


def _packed(calibration: Calibration | None) -> bytes | None:
    if calibration is None:
        return None
    from ads6311.calibration.packing import pack

    return pack(calibration)
