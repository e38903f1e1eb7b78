"""Pairs up the CSI-2 frames of separate streams, which arrive in any order and are lost one by one."""

from collections.abc import Iterator

from numpy.lib.stride_tricks import sliding_window_view

from ads6311_core.errors import DeviceError
from ads6311_drivers.decode.rolls import Bytes, Roll, read_info
from ads6311_drivers.links import Chunk, Stream
from ads6311_drivers.spec.wire import WireFormat

MAX_WAITING = 32  # CSI-2 frames that one stream may run ahead of another: the longest queue that V4L2 usually grants


class StreamFramer:
    def __init__(self, wire: WireFormat) -> None:
        self._wire = wire
        self._needed = {Stream.VC0, Stream.VC1} | (set() if wire.info_is_line else {Stream.INFO0, Stream.INFO1})
        self._waiting: dict[int, dict[Stream, Bytes]] = {}
        """[lines, bytes] of each stream, by CSI-2 frame, oldest first."""

    def feed(self, data: Bytes, chunk: Chunk) -> Iterator[Roll]:
        wire = self._wire
        lines = self._lines(data, chunk) if chunk.stream in self._needed else None
        if lines is None:
            return
        key = chunk.sequence
        if wire.info_is_line:  # each stream names its own rolls, which is surer than the link's count
            first = read_info(lines[wire.packet_pairs], wire)
            if first is None:
                return
            key = first.roll_id
        parts = self._waiting.setdefault(key, {})
        parts[chunk.stream] = lines
        if parts.keys() == self._needed:
            while self._waiting.pop(next(iter(self._waiting))) is not parts:  # older ones can no longer be completed
                pass
            yield from self._rolls(parts)
        elif len(self._waiting) > MAX_WAITING:
            del self._waiting[next(iter(self._waiting))]

    def _lines(self, data: Bytes, chunk: Chunk) -> Bytes | None:
        """A copy without padding. None for a short transfer, in which nothing tells which lines are missing."""
        wire = self._wire
        image = chunk.stream in (Stream.VC0, Stream.VC1)
        count, width = (wire.csi_frame_lines, wire.packet_bytes) if image else (wire.csi_frame_rolls, wire.info_bytes)
        stride = chunk.stride or width
        if stride < width:
            raise DeviceError(
                f"The link's {chunk.stream.name} lines have {stride} bytes, but the chip sends {width}. "
                "Set the capture format to match the settings."
            )
        if len(data) < (count - 1) * stride + width:
            return None
        return sliding_window_view(data, width)[::stride][:count].copy()

    def _rolls(self, parts: dict[Stream, Bytes]) -> Iterator[Roll]:
        wire, count = self._wire, self._wire.csi_frame_rolls
        even, odd = (parts[stream].reshape(count, -1) for stream in (Stream.VC0, Stream.VC1))
        if wire.info_is_line:
            packets = even[:, -wire.info_bytes :], odd[:, -wire.info_bytes :]
        else:
            packets = parts[Stream.INFO0], parts[Stream.INFO1]
        for index in range(count):
            info, twin = (read_info(channel[index], wire) for channel in packets)
            if info and info == twin:
                yield Roll(info, even[index], odd[index], wire.packet_bytes, count - 1 - index)
