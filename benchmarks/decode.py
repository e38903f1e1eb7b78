"""Decoding on one core, by CPU time, from simulated bytes rendered beforehand. Exits 1 on a miss."""

import numpy as np
from harness import figure, finish, heading, row, typical
from harness.paced import render

from ads6311_drivers.decode import Decoder
from ads6311_drivers.links import Chunk
from ads6311_drivers.settings.model import Roi, Settings

PIPE_BYTES = 65536
CASES = [  # name, settings, bytes a chunk (0: a roll), target in frames a second
    ("echo", Settings(), 0, 200),
    ("echo, 64 KiB chunks", Settings(), PIPE_BYTES, 200),
    ("five echoes", Settings(echoes=5), 0, None),
    ("histogram", Settings(mode="histogram"), 0, 15),
    ("histogram, 64 KiB chunks", Settings(mode="histogram"), PIPE_BYTES, 15),
    ("grey", Settings(mode="grey"), 0, None),
    ("echo, 96 pixels", Settings(roi=Roi(bands=1, segments=1)), 0, None),
    ("histogram, 96 pixels", Settings(mode="histogram", roi=Roi(bands=1, segments=1)), 0, None),
]


def measure(name: str, settings: Settings, chunk_bytes: int, least_hz: float | None) -> None:
    images = 2 if settings.mode == "histogram" and settings.roi.bands > 1 else 8
    data = render(settings, images=images).ravel()
    step = chunk_bytes or settings.wire.roll_bytes
    chunks = [Chunk(data[start : start + step], aligned=not chunk_bytes) for start in range(0, len(data), step)]

    def decode() -> None:
        decoder = Decoder(settings)
        assert sum(frame.bands_arrived.all() for chunk in chunks for frame in decoder.feed(chunk)) == images

    copy = np.empty_like(data)
    decoded_hz, copied_hz = (images / typical(work).cpu_s for work in (decode, lambda: np.copyto(copy, data)))
    chip_hz = settings.replace(exposure=1, lane_mbps=1500).expected_frame_rate_hz
    row(
        name, decoded_hz, "frames/s", least=least_hz, beside=f"the chip: {figure(chip_hz)}; a copy: {figure(copied_hz)}"
    )


if __name__ == "__main__":
    heading("Decoding")
    for case in CASES:
        measure(*case)
    finish()
