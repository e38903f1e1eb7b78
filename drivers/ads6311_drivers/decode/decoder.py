"""Decides which image each roll belongs to."""

from collections.abc import Iterable, Iterator

import numpy as np

from ads6311_drivers.decode.rolls import Roll, RollInfo
from ads6311_drivers.decode.streams import StreamFramer
from ads6311_drivers.decode.wire_order import WireOrderFramer
from ads6311_drivers.frames import Frame
from ads6311_drivers.links import Chunk, Stream
from ads6311_drivers.settings.model import Settings
from ads6311_drivers.spec.wire import ROLL_IDS


class Decoder:
    """Turns one stream's chunks into frames.

    The stream may start anywhere and lose anything. What is missing or in doubt is marked in the frame's `measured`
    and `bands_arrived`, and never filled from another image.
    """

    def __init__(self, settings: Settings, *, serial: str | None = None, utc_offset_ns: int = 0) -> None:
        from ads6311_drivers.decode.image import ImageBuilder  # imports numba, which takes a while

        self.rolls_decoded = 0
        self._serial, self._utc_offset_ns = serial, utc_offset_ns
        self._wire = settings.wire
        self._roll_ns = settings.roll_time_us * 1000
        self._wire_order = WireOrderFramer(self._wire, settings.guesses.info_twin_bytes)
        self._streams = StreamFramer(self._wire)
        self._image = ImageBuilder(settings)
        self._chunk_ns = self._previous_ns = 0
        self._previous: RollInfo | None = None
        self._sequence, self._next_sequence = 0, 0

    def feed(self, chunk: Chunk) -> list[Frame]:
        """The frames that this chunk completes. Nothing refers to the chunk's memory afterwards."""
        data = np.frombuffer(chunk.data, np.uint8)
        if chunk.stream is not Stream.WIRE:
            self._chunk_ns = chunk.time_ns
            return list(self._place(self._streams.feed(data, chunk)))
        frames = list(self._place(self._wire_order.flush())) if chunk.aligned else []
        self._chunk_ns = chunk.time_ns
        return frames + list(self._place(self._wire_order.feed(data, chunk.aligned)))

    def flush(self) -> list[Frame]:
        """The frames that remain when the stream ends, the last perhaps incomplete."""
        frames = list(self._place(self._wire_order.flush()))
        return [*frames, self._finish()] if self._image.started else frames

    def blank(self) -> Frame:
        """A frame of which nothing arrived, to try later stages on. Only before the first chunk."""
        return self._image.finish(serial=self._serial)

    def _place(self, rolls: Iterable[Roll]) -> Iterator[Frame]:
        for roll in rolls:
            time_ns = max(self._chunk_ns - round(roll.rolls_late * self._roll_ns), self._previous_ns)
            if self._previous and (images := self._images_between(self._previous, roll.info, time_ns)):
                if self._image.started:
                    yield self._finish()
                self._sequence += images
            self._image.add(roll, time_ns)
            self._previous, self._previous_ns = roll.info, time_ns
            self.rolls_decoded += 1
            if roll.info.position == self._wire.rolls - 1:
                yield self._finish()

    def _images_between(self, previous: RollInfo, info: RollInfo, time_ns: int) -> int:
        """How many images later a roll is than the one before. Positions alone would miss a whole image's loss."""
        steps = (info.roll_id - previous.roll_id - 1) % ROLL_IDS + 1
        images, position = divmod(previous.position + steps, self._wire.rolls)
        if position != info.position:  # the chip restarted, or more was lost than the counter can tell
            return 1
        # After half the counter's period (the timing model is rough), it may have gone all the way round.
        may_have_lapped = self._previous_ns and time_ns - self._previous_ns > ROLL_IDS / 2 * self._roll_ns
        return max(images, 1) if may_have_lapped else images

    def _finish(self) -> Frame:
        dropped, self._next_sequence = self._sequence - self._next_sequence, self._sequence + 1
        return self._image.finish(
            serial=self._serial, sequence=self._sequence, dropped_before=dropped, utc_offset_ns=self._utc_offset_ns
        )
