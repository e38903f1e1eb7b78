"""The ADS6311 SPAD LiDAR SDK.

    with ads6311.open("sim://stop-sign") as sensor:
        for depth in sensor.depth():
            ...

Names and submodules are imported on first use, so that importing the package loads neither numpy nor numba.
"""

import importlib.util
from typing import TYPE_CHECKING

from ads6311_core.errors import CalibrationError as CalibrationError
from ads6311_core.errors import DeviceError as DeviceError
from ads6311_core.errors import Error as Error
from ads6311_core.errors import FaultError as FaultError
from ads6311_core.errors import InputError as InputError
from ads6311_core.errors import LimitError as LimitError
from ads6311_core.errors import SettingsError as SettingsError
from ads6311_core.errors import StallError as StallError

__version__ = "0.1.0"

_NAMES_BY_MODULE = {
    "ads6311.calibration": ("Calibration", "Lens"),
    "ads6311.dsp.deglarer": ("Deglarer",),
    "ads6311.dsp.depth": ("DepthFrame", "Status"),
    "ads6311.export": ("save_depth",),
    "ads6311.frame_file": ("save_frame",),
    "ads6311.sources.base": ("Source",),
    "ads6311.sources.opening": ("open",),
    "ads6311.sources.sensor": ("Sensor",),
    "ads6311.sources.simulated": ("SimulatedSensor",),
    "ads6311.twin": ("Twin",),
    "ads6311_drivers.frames": ("EchoFrame", "Frame", "GreyFrame", "HistogramFrame", "Sampling"),
    "ads6311_drivers.rig": ("Rig",),
    "ads6311_drivers.settings.model": ("Roi", "Settings"),
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

if TYPE_CHECKING:
    from ads6311.calibration import Calibration as Calibration
    from ads6311.calibration import Lens as Lens
    from ads6311.dsp.deglarer import Deglarer as Deglarer
    from ads6311.dsp.depth import DepthFrame as DepthFrame
    from ads6311.dsp.depth import Status as Status
    from ads6311.export import save_depth as save_depth
    from ads6311.frame_file import save_frame as save_frame
    from ads6311.sources.base import Source as Source
    from ads6311.sources.opening import open as open
    from ads6311.sources.sensor import Sensor as Sensor
    from ads6311.sources.simulated import SimulatedSensor as SimulatedSensor
    from ads6311.twin import Twin as Twin
    from ads6311_drivers.frames import EchoFrame as EchoFrame
    from ads6311_drivers.frames import Frame as Frame
    from ads6311_drivers.frames import GreyFrame as GreyFrame
    from ads6311_drivers.frames import HistogramFrame as HistogramFrame
    from ads6311_drivers.frames import Sampling as Sampling
    from ads6311_drivers.rig import Rig as Rig
    from ads6311_drivers.settings.model import Roi as Roi
    from ads6311_drivers.settings.model import Settings as Settings
else:

    def __getattr__(name):
        if name not in _MODULE_OF:
            if name.isidentifier() and not name.startswith("_") and importlib.util.find_spec(f"ads6311.{name}"):
                return importlib.import_module(f"ads6311.{name}")
            raise AttributeError(f"module 'ads6311' has no attribute {name!r}")
        globals()[name] = value = getattr(importlib.import_module(_MODULE_OF[name]), name)
        return value

    def __dir__():
        return sorted({*globals(), *_MODULE_OF})
