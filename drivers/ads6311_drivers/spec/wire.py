"""The sizes and layouts of what the chip sends.

A roll is pairs of RAW12 packets, VC1 (odd pixel columns) before VC0 (even ones), and then an info packet on each.
"""

from dataclasses import dataclass
from functools import cached_property

from ads6311_core.geometry import SEGMENT_COLS, SPADS_PER_SIDE, WINDOW_BINS
from ads6311_drivers.spec.registers import SLOTS, Field, WorkMode

CHANNELS = 2
PACKET_PIXELS = 4  # in histogram and grey mode; an echo packet holds a column of six
GREY_WORDS = 8  # their sum is the count of one SPAD
GREY_ROLLS = SPADS_PER_SIDE**2  # a zone is exposed once for each SPAD of a pixel
POSITION_STEPS = 32  # an echo's position is its peak bin times this, plus bits that are ignored
SHORT_INFO_BYTES = 40
ROLL_IDS = 1 << 16  # the info packet's counter wraps here


@dataclass(frozen=True)
class InfoLayout:
    """Where an info packet keeps the roll counter, the horizontal roll and the zone."""

    roll_id: Field
    h_roll: Field
    zone: Field


SHORT_INFO = InfoLayout(Field(0, 0, 16), Field(2, 0, 4), Field(3, 0, 5))  # in bytes
LINE_INFO = InfoLayout(Field(0, 0, 16, 12), Field(2, 0, 4, 12), Field(2, 6, 5, 12))  # in RAW12 words


def raw12_pair(b0: int, b1: int, b2: int) -> tuple[int, int]:
    """The two words that three bytes hold."""
    return b0 << 4 | b2 & 15, b1 << 4 | b2 >> 4


@dataclass(frozen=True, kw_only=True)
class WireFormat:
    """The packets of one configuration."""

    mode: WorkMode
    bins: int
    echoes: int
    zones: int
    h_rolls: int
    """Rolls per zone: 1 in a 1D scan, GREY_ROLLS in grey mode."""
    segments: int
    """Per roll."""
    info_is_line: bool
    """ONE_DT_MODE"""
    whole_images: bool
    """TX_FRM_MODE"""

    @cached_property
    def packet_words(self) -> int:
        if self.mode is WorkMode.ECHO:  # 24-bit values: the ambient level, each position, then each window
            return SLOTS * 2 * (1 + self.echoes * (1 + WINDOW_BINS))
        return PACKET_PIXELS * (GREY_WORDS if self.mode is WorkMode.GREY else self.bins)

    @cached_property
    def packet_bytes(self) -> int:
        """WC"""
        return self.packet_words * 3 // 2

    @cached_property
    def packet_pairs(self) -> int:
        """Image packets per roll on each channel."""
        pixels = SLOTS if self.mode is WorkMode.ECHO else PACKET_PIXELS
        return self.segments * SEGMENT_COLS * SLOTS // (pixels * CHANNELS)

    @cached_property
    def info_bytes(self) -> int:
        return self.packet_bytes if self.info_is_line else SHORT_INFO_BYTES

    @cached_property
    def payload_bytes(self) -> int:
        """The image packets of one roll, on both channels."""
        return CHANNELS * self.packet_pairs * self.packet_bytes

    @cached_property
    def roll_bytes(self) -> int:
        return self.payload_bytes + CHANNELS * self.info_bytes

    @cached_property
    def rolls(self) -> int:
        """Per image."""
        return self.zones * self.h_rolls

    @cached_property
    def csi_frame_rolls(self) -> int:
        return self.rolls if self.whole_images else 1

    @cached_property
    def csi_frame_lines(self) -> int:
        """FLNR: RAW12 lines per CSI-2 frame on each channel."""
        return (self.packet_pairs + self.info_is_line) * self.csi_frame_rolls
