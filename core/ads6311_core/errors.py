"""Every error that the SDK raises. Each message names the cause and the next step."""


class Error(Exception):
    """The base of all SDK errors."""


class InputError(Error):
    """A file, address or argument cannot be used."""


class SettingsError(InputError):
    """The chip cannot run with these settings."""


class LimitError(SettingsError):
    """This would break the laser's limits, or none are stated."""


class CalibrationError(InputError):
    """A calibration is missing, damaged, or does not hold for this unit or these settings."""


class DeviceError(Error):
    """The module or a link to it failed."""


class StallError(DeviceError):
    """No roll could be decoded in time."""


class FaultError(DeviceError):
    """The module reported a fault, was reset or left its limits. The laser stays off until `restart()`."""
