"""Trouble that says nothing about the unit."""

from ads6311_core.errors import DeviceError


class StationFault(DeviceError):
    """The bench, its stage or its disk failed. The unit has no verdict, and its records are as they were."""
