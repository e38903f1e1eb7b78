"""Gathering telemetry and IMU samples beside the frames."""

import logging
import threading
from collections import deque
from collections.abc import Callable

from ads6311.recording.replay import Recording
from ads6311.sources.sensor import Sensor
from ads6311_core.errors import Error
from ads6311_drivers.control.status import Telemetry
from ads6311_drivers.links import ImuLine

TELEMETRY_PERIOD_NS = 1_000_000_000  # temperatures and supplies move slowly, and a reading shares the control bus

Sample = Telemetry | ImuLine

_log = logging.getLogger(__name__)


class Samples:
    """Those of a source that has none."""

    def until(self, time_ns: int) -> list[Sample]:
        """What has come in, by the time of a frame."""
        return []

    def rest(self) -> list[Sample]:
        return []


class RecordedSamples(Samples):
    def __init__(self, recording: Recording) -> None:
        samples: list[Sample] = [*recording.telemetry(), *recording.imu()]
        self._waiting = deque(sorted(samples, key=lambda sample: sample.time_ns))
        self._end_ns = int(recording.frame(-1).band_time_ns.max()) if len(recording) else 0

    def until(self, time_ns: int) -> list[Sample]:
        if time_ns >= self._end_ns:  # the last frame takes those that follow it
            time_ns = 2**63
        due = []
        while self._waiting and self._waiting[0].time_ns <= time_ns:
            due.append(self._waiting.popleft())
        return due


class LiveSamples(Samples):
    """A failed reading costs a warning and never the recording."""

    def __init__(self, sensor: Sensor, imu_period_ms: int | None) -> None:
        self._sensor, self._due_ns = sensor, 0
        self._readings: deque[Telemetry] = deque()
        self._reader: threading.Thread | None = None
        self._failures: set[str] = set()
        self._has_imu = False
        if imu_period_ms is not None:
            try:
                sensor.start_imu(imu_period_ms)
                self._has_imu = True
            except Error as error:
                _log.info("Recording without IMU samples. %s", error)

    def until(self, time_ns: int) -> list[Sample]:
        device = self._sensor.device
        if time_ns >= self._due_ns and not device.listen_only and not (self._reader and self._reader.is_alive()):
            self._due_ns = time_ns + TELEMETRY_PERIOD_NS
            if device.real_time:  # on a slow bus, a reading takes longer than a frame may wait
                self._reader = threading.Thread(target=self._read, name="ads6311-telemetry", daemon=True)
                self._reader.start()
            else:
                self._read()
        return self._take()

    def rest(self) -> list[Sample]:
        if self._reader:
            self._reader.join()
        self._has_imu &= not self._sensor.closed
        return self._take()

    def _read(self) -> None:
        self._attempt("telemetry", lambda: self._readings.append(self._sensor.telemetry()))

    def _take(self) -> list[Sample]:
        samples: list[Sample] = [self._readings.popleft() for _ in range(len(self._readings))]
        if self._has_imu:
            self._attempt("IMU samples", lambda: samples.extend(self._sensor.read_imu()))
        return samples

    def _attempt(self, what: str, work: Callable[[], None]) -> None:
        try:
            work()
        except Error as error:
            if what not in self._failures:
                _log.warning("The recording lacks some %s. %s", what, error)
            self._failures.add(what)


def samples_of(source: object, imu_period_ms: int | None) -> Samples:
    if isinstance(source, Sensor):
        return LiveSamples(source, imu_period_ms)
    return RecordedSamples(source) if isinstance(source, Recording) else Samples()
