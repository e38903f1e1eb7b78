"""A roll, and the info packets that say which one it is."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311_drivers.spec.wire import LINE_INFO, ROLL_IDS, SHORT_INFO, WireFormat, raw12_pair

Bytes = NDArray[np.uint8]

HEAD_BYTES = 6  # of an info packet of either kind, these hold all known fields


class RollInfo(NamedTuple):
    roll_id: int
    position: int
    """Within the image: zone * rolls of a zone + horizontal roll."""

    def successor(self, wire: WireFormat) -> "RollInfo":
        return RollInfo((self.roll_id + 1) % ROLL_IDS, (self.position + 1) % wire.rolls)


class Roll(NamedTuple):
    """Packet n of VC0 starts at `even[n * stride]`, and that of VC1 at `odd[n * stride]`."""

    info: RollInfo
    even: Bytes
    odd: Bytes
    stride: int
    rolls_late: float
    """How many rolls' worth of bytes arrived after it and with it, which dates it."""


def read_info(packet: Bytes, wire: WireFormat) -> RollInfo | None:
    """The fields of the info packet that starts here, or None if they name no roll of this scan."""
    cells, layout = packet[:HEAD_BYTES].tolist(), SHORT_INFO
    if wire.info_is_line:
        cells, layout = [*raw12_pair(*cells[:3]), *raw12_pair(*cells[3:])], LINE_INFO
    zone, h_roll = layout.zone.read(cells), layout.h_roll.read(cells)
    if zone >= wire.zones or h_roll >= wire.h_rolls:
        return None
    return RollInfo(layout.roll_id.read(cells), zone * wire.h_rolls + h_roll)
