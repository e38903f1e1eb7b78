"""What is known about one unit. `fit.calibrate` makes it from the captures that `capture.capture` takes."""

from ads6311.calibration.fixture import Fixture
from ads6311.calibration.gsf import GlareSpread
from ads6311.calibration.illumination import Illumination
from ads6311.calibration.lens import Lens
from ads6311.calibration.model import Calibration, HoldsFor, NearPeak, Provenance
from ads6311.calibration.timing import DeadTime, Pileup, Pulse
from ads6311_drivers.settings.lines import LaserLines

__all__ = [
    "Calibration",
    "DeadTime",
    "Fixture",
    "GlareSpread",
    "HoldsFor",
    "Illumination",
    "LaserLines",
    "Lens",
    "NearPeak",
    "Pileup",
    "Provenance",
    "Pulse",
]
