"""The chip's and the MCU's registers by name. Every write goes through the device, which holds it to the limits."""

import difflib
import enum
import re
from dataclasses import dataclass
from typing import Literal

from ads6311_core.errors import FaultError, InputError
from ads6311_drivers.device import Device
from ads6311_drivers.spec import mcu_registers as mcu
from ads6311_drivers.spec import registers as reg

Part = Literal["chip", "mcu"]

# The vendor's names for whole registers that hold several fields, or part of one.
_WHOLE = {
    "SYS_CTRL": 0x04,
    "SYSCLK1M_DIVL": 0x05,
    "SYSCLK1M_DIVH": 0x06,
    "UPSMP_CFG": 0x15,
    "MIPI_TXDLY": 0x1B,
    "TXU_CFG": 0x1C,
    "DEPTHU_CFG1": 0x1F,
    "DEPTHU_CFG2": 0x20,
    "SPAD_CFG1": 0x55,
    "SPAD_CFG2": 0x56,
    "TDC_DLY_CFG1": 0x5A,
    "PLL0_DIV1": 0x6A,
    "PLL0_DIV2": 0x6B,
    "PLL1_DIV1": 0x6E,
    "PLL1_DIV2": 0x6F,
    "MIPIPLL_LPDH": 0x74,
    "MIPIPLL_LPDL": 0x75,
    "MIPIPLL_PPD": 0x77,
    "TXESC_CLKDIV": 0x79,
    "THS_EXIT": 0x22B,
    "THS_PREPARE": 0x22C,
    "THS_ZERO": 0x22D,
    "THS_TRAIL": 0x22E,
}
_FIELDS = {name: field for name, field in vars(reg).items() if isinstance(field, reg.Field)}
_CHIP = {name: reg.Field(address) for name, address in _WHOLE.items()} | {
    name: field for name, field in _FIELDS.items() if field.cell_bits == 8
}
_ZONE = {name: field for name, field in _FIELDS.items() if field.cell_bits == 16 and "COORDINATE" not in name}
_MCU = {register.name: reg.Field(register.value, 0, 16, 16) for register in mcu.Register}
_OPENS_BULK_PHASE = mcu.Register.FLASH_DATA
_NAME = re.compile(r"(?:(CHIP|MCU|ZONE([0-9]{1,2}))[.:])?(?:0X([0-9A-F]{1,4})|(\w+))")
_SIGNED = {mcu.Register.LASER_TEMPERATURE, mcu.Register.RECEIVER_TEMPERATURE, mcu.Register.VOP_TARGET}
_VOLTS = {register for register in mcu.Register if register.name.endswith(("_MEASURED", "_TARGET", "_CALIBRATED"))}
_MEANINGS: dict[int, type[enum.IntEnum | enum.IntFlag]] = {
    mcu.Register.ERRORS: mcu.Errors,
    mcu.Register.WARNINGS: mcu.Warnings,
    mcu.Register.BOOT_OPTIONS: mcu.BootOptions,
    mcu.Register.SUPPLY_STATE: mcu.SupplyState,
    mcu.Register.RUN_STATE: mcu.RunState,
    mcu.Register.HOST_BUS: mcu.HostBus,
    mcu.Register.RUNNING_IMAGE: mcu.Image,
}


@dataclass(frozen=True)
class Reading:
    name: str
    """With its part, as in `chip.SCAN_MODE` or `mcu.ERRORS`."""
    address: int
    value: int
    """Unsigned."""
    meaning: str = ""


@dataclass(frozen=True)
class _Place:
    part: Part
    name: str
    field: reg.Field

    def reading(self, value: int) -> Reading:
        return Reading(self.name, self.field.address, value, _explain(self.field.address, value) * (self.part == "mcu"))


class _ChipMemory(dict[int, int]):
    """Reads each register once, when it is first needed."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def __missing__(self, address: int) -> int:
        if not self:
            _wake_chip(self._device)
        return self.setdefault(address, self._device.read_chip(address))


def read_register(device: Device, name: str) -> Reading:
    """`name` is a register or field, such as `SCAN_MODE`, `mcu.ERRORS`, `zone3.SUB_EXPOTIME` or `chip.0x0021`."""
    memory = _ChipMemory(device)
    return _read(device, memory, _find(name, memory))


def write_register(device: Device, name: str, value: int) -> Reading:
    """Write a register or field, keeping the bits around it, and return what it then reads."""
    memory = _ChipMemory(device)
    place = _find(name, memory)
    field = place.field
    least = -(1 << 15) if place.part == "mcu" and field.address in _SIGNED else 0
    if not least <= value <= field.maximum:
        raise InputError(f"{value} does not fit in {place.name}. Give a value from {least} to {field.maximum}.")
    if place.part == "mcu":
        device.write_mcu(field.address, mcu.word(value))
    else:
        ones, bits = reg.pack({field: field.maximum}), reg.pack({field: value})
        device.write_chip(field.address, bytes(memory[cell] & ~ones[cell] | bits[cell] for cell in field.addresses))
    return _read(device, _ChipMemory(device), place)


def dump_registers(device: Device, part: Part | None = None) -> list[Reading]:
    """Every named register and field of one part, or of both unless the chip may not be powered."""
    if part is None and not _powered(device) and (not device.limits or device.telemetry().faults):
        part = "mcu"
    places = []
    if part != "chip":
        places += [
            _Place("mcu", f"mcu.{name}", field) for name, field in _MCU.items() if name != _OPENS_BULK_PHASE.name
        ]
    if part != "mcu":
        unexplained = {
            f"{address:#06x}": reg.Field(address) for address in reg.UNEXPLAINED_SYSTEM | reg.UNEXPLAINED_CSI
        }
        fields = sorted((_CHIP | unexplained).items(), key=lambda item: item[1].address)
        places += [_Place("chip", f"chip.{name}", field) for name, field in fields]
    memory = _ChipMemory(device)
    if part != "mcu":
        _wake_chip(device)  # first, so that the MCU's readings are of the same moment
    return [_read(device, memory, place) for place in places]


def _wake_chip(device: Device) -> None:
    """Power the chip and give it the device's settings, unless it has some. The laser stays off."""
    if not _powered(device) or (device.limits and not any(map(device.read_chip, reg.VC0_WC.addresses))):
        if faults := device.telemetry().faults:
            raise FaultError(
                f"The module holds a fault ({'; '.join(faults)}), which powering its chip would erase. "
                "Read the MCU's registers, and then run `ads6311 doctor`, which clears it."
            )
        device.configure(device.settings)


def _powered(device: Device) -> bool:
    return device.read_mcu(mcu.Register.SUPPLY_STATE) == mcu.SupplyState.ON


def _read(device: Device, memory: _ChipMemory, place: _Place) -> Reading:
    if place.part == "chip":
        return place.reading(place.field.read(memory))
    return place.reading(device.read_mcu(place.field.address))


def _find(text: str, memory: _ChipMemory) -> _Place:
    """A name that both parts have is the chip's."""
    match = _NAME.fullmatch(text.strip().upper().replace("-", "_"))
    prefix, zone, address, name = match.groups() if match else (None, None, None, text)
    if address and prefix == "CHIP":
        return _Place("chip", f"chip.{int(address, 16):#06x}", reg.Field(int(address, 16)))
    if address and prefix == "MCU":
        return _Place("mcu", f"mcu.{int(address, 16):#04x}", reg.Field(int(address, 16), 0, 16, 16))
    if address:
        raise InputError(f"Both the chip and the MCU have addresses. Write chip.0x{address} or mcu.0x{address}.")
    if name in _ZONE and (zone or not prefix):
        return _zone_field(int(zone or 0), name, memory)
    if name in _CHIP and prefix in (None, "CHIP"):
        return _Place("chip", f"chip.{name}", _CHIP[name])
    if name in _MCU and prefix in (None, "MCU"):
        return _Place("mcu", f"mcu.{name}", _MCU[name])
    known = {
        each: f"{part}.{each}" for part, names in (("mcu", _MCU), ("chip", _CHIP), ("zone0", _ZONE)) for each in names
    }
    alike = " or ".join(known[each] for each in difflib.get_close_matches(name[:40], known))
    raise InputError(
        f"There is no register {text!r}. {f'Try {alike}. ' if alike else ''}`ads6311 reg dump` lists the names."
    )


def _zone_field(zone: int, name: str, memory: _ChipMemory) -> _Place:
    if zone > (last := reg.V_ROLL_NUM.read(memory)):
        raise InputError(f"The chip's ROI has no zone {zone}. Choose one from 0 to {last}.")
    field = _ZONE[name]
    word = zone * reg.zone_words(memory) + field.address
    return _Place("chip", f"zone{zone}.{name}", reg.Field(reg.ROI_ADDRESS + 2 * word, field.shift, field.width))


def _explain(address: int, value: int) -> str:
    """An MCU register's value in words, where it has such."""
    if address in _SIGNED:
        return f"{mcu.signed(value) / mcu.STEPS_PER_VOLT:g} {'V' if address == mcu.Register.VOP_TARGET else 'C'}"
    if address in _VOLTS:
        return f"{value / mcu.STEPS_PER_VOLT:g} V"
    if address in (mcu.Register.FIRMWARE_VERSION, mcu.Register.HARDWARE_VERSION):
        return mcu.version(value)
    if address in _MEANINGS:
        kind = _MEANINGS[address]
        flags = issubclass(kind, enum.IntFlag)
        return ", ".join(str(each.name).lower() for each in kind if (each & value if flags else each == value))
    return ""
