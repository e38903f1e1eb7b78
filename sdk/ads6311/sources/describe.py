"""What a source holds, as plain data."""

import contextlib
import dataclasses
from datetime import UTC, datetime, timedelta
from typing import Any

from ads6311.dumps import Dump
from ads6311.sources.base import Source
from ads6311.sources.sensor import Sensor
from ads6311_drivers.frames import Frame
from ads6311_drivers.settings.model import Settings


def describe(source: Source) -> dict[str, Any]:
    """Facts that JSON can hold; None for one that is unknown. A sensor is not streamed, and no calibration fitted."""
    if isinstance(source, Sensor):
        settings = source.settings
        facts = {
            "kind": "sensor",
            "serial": source.serial,
            "mode": settings.mode,
            "frame_rate_hz": source.device.placed_settings.expected_frame_rate_hz,
            "bin_ns": settings.bin_ns,
            **_of_settings(settings),
            "identity": source.identity and dataclasses.asdict(source.identity),
            "telemetry": source.identity and dataclasses.asdict(source.telemetry()),
        }
        return facts | {"lens": source.lens and source.lens.model_dump()}
    with contextlib.closing(iter(source)) as frames:
        first = next(frames)
    width_s = vars(first.sampling).get("bin_width_s")  # which a dump may lack
    facts = {
        "kind": source.kind if isinstance(source, Dump) else "frame",
        "serial": first.serial,
        "mode": (mode := type(first).__name__.removesuffix("Frame").lower()),
        "frames": source.frame_count,
        "started": _started(first),
        "bin_ns": width_s * 1e9 if width_s and mode != "grey" else None,
        "pulses": first.sampling.pulses,
        **(_of_settings(first.settings) if first.settings else {}),
    }
    if hasattr(source, "cut_short"):  # not by its class, which needs an extra
        facts |= _of_recording(source, first)
    calibration = source.find_calibration()
    lens = (calibration and calibration.lens) or source.lens
    made = calibration and {"serial": calibration.serial, "created": calibration.provenance.created.isoformat()}
    return facts | {"calibration": made, "lens": lens and lens.model_dump()}


def _of_settings(settings: Settings) -> dict[str, Any]:
    rows, cols = settings.roi.rows, settings.roi.cols
    return {
        "exposure": settings.exposure,
        "roi": f"rows {rows.start} to {rows.stop - 1}, columns {cols.start} to {cols.stop - 1}",
        "settings": settings.model_dump(mode="json"),
    }


def _of_recording(recording: Any, first: Frame) -> dict[str, Any]:
    count, duration_s = len(recording), recording.duration_s
    return {
        "kind": "recording",
        "duration_s": duration_s,
        "frame_rate_hz": (count - 1) / duration_s if duration_s else None,
        "dropped": max(recording.frame(-1).sequence - first.sequence + 1 - count, 0) + first.dropped_before,
        "cut_short": recording.cut_short,
        "telemetry_samples": len(recording.telemetry()),
        "imu_samples": len(recording.imu()),
        "identity": recording.identity and dataclasses.asdict(recording.identity),
        "format_version": recording.format_version,
        "size_bytes": recording.path.stat().st_size,
    }


def _started(frame: Frame) -> str | None:
    if not (time_ns := int(frame.band_time_ns.max())):
        return None
    since_epoch = timedelta(microseconds=(time_ns + frame.utc_offset_ns) // 1000)
    return (datetime.fromtimestamp(0, UTC) + since_epoch).isoformat(timespec="milliseconds")
