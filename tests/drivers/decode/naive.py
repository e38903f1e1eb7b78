"""The wire format, written out slowly. It takes its coordinates from the compiled ROI memory, as the chip does."""

import numpy as np

from ads6311_drivers.frames import EchoFrame, GreyFrame
from ads6311_drivers.settings.program import compile_program


def raw12(words):
    first, second = np.asarray(words, np.int64).reshape(-1, 2).T
    return np.stack([first // 16, second // 16, first % 16 + 16 * (second % 16)], axis=1).astype(np.uint8).tobytes()


class Image:
    """Random content for one image, and its rolls. `level` is the mean count of a sparse image."""

    def __init__(self, settings, seed, level=None):
        self.settings, rng = settings, np.random.default_rng(seed)
        # Content repeats every 48 rows and 80 columns, which keeps it cheap.
        draw = (lambda *s: rng.integers(0, 4096, s)) if level is None else (lambda *s: rng.poisson(level, s))
        self.histograms = draw(48, 80, settings.bins) if settings.mode == "histogram" else None
        self.grey = draw(144, 240, 8) if settings.mode == "grey" else None
        if settings.mode == "echo":
            self.ambient = draw(48, 80)
            self.windows = draw(48, 80, settings.echoes, 12) + 1
            self.peaks = rng.integers(settings.first_bin, settings.first_bin + settings.bins, (48, 80, settings.echoes))
            self.peaks[rng.random(self.peaks.shape) < 0.3] = -1
        self.zones = np.frombuffer(compile_program(settings).roi, "<u2").reshape(settings.roi.bands, -1)[:, 13:]
        self.width = settings.segments_per_roll or settings.roi.segments
        self.h_rolls = 9 if settings.mode == "grey" else -(-settings.roi.segments // self.width)

    def place(self, zone, h, slot, index):
        """The segment and SPAD row."""
        if self.settings.scan == "2d":
            segment, row = divmod(int(self.zones[zone, h * 6 + slot]), 1024)
            return min(segment + index, 15), row
        return divmod(int(self.zones[zone, slot * self.width + index]), 1024)

    def words(self, zone, h, slot, index, col):
        segment, row = self.place(zone, h, slot, index)
        y, x = row // 3 % 48, (16 * segment + col) % 80
        if self.settings.mode == "histogram":
            return list(self.histograms[y, x])
        if self.settings.mode == "grey":
            return list(self.grey[(row + (h // 3 - row) % 3) % 144, 3 * x + h % 3])
        positions = [0xFFFFFF if peak < 0 else 32 * peak + 8 for peak in self.peaks[y, x]]
        values = [self.ambient[y, x], *positions, *self.windows[y, x].ravel()]
        return [word for value in values for word in (value % 4096, value // 4096)]

    def packets(self, position, roll_id):
        """One roll's packets in wire order: VC1, VC0, VC1, ..., and last the two info packets."""
        zone, h = divmod(position, self.h_rolls)
        if self.settings.mode == "echo":
            pixels = [[(s, index, col ^ 1) for s in range(6)] for index in range(self.width) for col in range(16)]
        else:
            quads = (1, 3, 5, 7), (0, 2, 4, 6), (9, 11, 13, 15), (8, 10, 12, 14)
            pixels = [[(s, index, c) for c in quad] for s in range(6) for index in range(self.width) for quad in quads]
        packets = [raw12([word for pixel in packet for word in self.words(zone, h, *pixel)]) for packet in pixels]
        roll_id %= 65536
        if self.settings.info_packet == "short":
            info = bytes([roll_id % 256, roll_id // 256, h + 0x10, zone]).ljust(40, b"\0")
        else:
            info = raw12([roll_id % 4096, roll_id // 4096, h + 0x10 + 64 * zone, 0]).ljust(len(packets[0]), b"\0")
        return [*packets, info, info]

    def rolls(self, first_id):
        return [self.packets(position, first_id + position) for position in range(len(self.zones) * self.h_rolls)]

    def check(self, frame):
        """The frame holds this image wherever it is measured, and nothing elsewhere."""
        measured = frame.measured
        rows, cols = np.nonzero(measured)
        here = rows % 48, cols % 80
        if isinstance(frame, GreyFrame):
            expected = np.tile(self.grey.sum(axis=2), (4, 4))[:, :768] * np.kron(measured, np.ones((3, 3), int))
            assert np.array_equal(frame.counts, expected)
        elif isinstance(frame, EchoFrame):
            first, peaks = self.settings.first_bin, self.peaks[here]
            starts = np.where(peaks < 0, -1, np.clip(peaks - 6, first, first + self.settings.bins - 12))
            assert np.array_equal(frame.window_start[measured], starts)
            assert np.array_equal(frame.windows[measured], self.windows[here] * (peaks >= 0)[..., None])
            assert np.array_equal(frame.ambient[measured], self.ambient[here] / 512)
            assert np.count_nonzero(frame.window_start >= 0) == np.count_nonzero(starts >= 0)
            assert np.count_nonzero(frame.windows) == 12 * np.count_nonzero(starts >= 0)
            assert not frame.ambient[~measured].any()
        else:
            assert np.array_equal(frame.histograms[measured], self.histograms[here])
            assert np.count_nonzero(frame.histograms) == np.count_nonzero(self.histograms[here])


class Recording:
    """Several images in a row."""

    def __init__(self, settings, images, first_id=100, level=None):
        self.images = [Image(settings, seed, level) for seed in range(images)]
        self.packets = []
        for image in self.images:
            self.packets += image.rolls(first_id + len(self.packets))
        self.rolls = [b"".join(packets) for packets in self.packets]
        self.data = b"".join(self.rolls)

    def check(self, frames, first_image=0):
        for frame in frames:
            self.images[first_image + frame.sequence].check(frame)
