"""The names and records that make an MCAP file a recording."""

from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter

from ads6311.calibration import Lens
from ads6311_drivers.control.status import Identity, Telemetry
from ads6311_drivers.links import ImuLine

FORMAT_VERSION = 1
METADATA_NAME = "ads6311.recording"
CALIBRATION_NAME = "unit.cal"
FRAME_ENCODING = "ads6311.frame"

FRAMES, TELEMETRY, IMU = TOPICS = ("/ads6311/frames", "/ads6311/telemetry", "/ads6311/imu")
TELEMETRY_JSON, IMU_JSON = TypeAdapter(Telemetry), TypeAdapter(ImuLine)

_Row = Annotated[list[FiniteFloat], Field(min_length=4, max_length=4)]


class Description(BaseModel):
    """What holds for the whole recording."""

    identity: Identity | None = None
    lens: Lens | None = None
    pose: Annotated[list[_Row], Field(min_length=4, max_length=4)] | None = None
