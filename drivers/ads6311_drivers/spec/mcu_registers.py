"""The registers of the module's MCU (application firmware 1.6.0), and what their values mean.

Links carry values as unsigned 16-bit words. `signed` and `word` convert those that stand for negative numbers.
"""

from enum import IntEnum, IntFlag

COUNT = 0x100  # above these the application reads 0 and ignores writes


class Register(IntEnum):
    MCU_TYPE = 0x00
    LASER_TEMPERATURE = 0x02  # 0.01 C, signed, refreshed each second
    DV11 = 0x03  # mV, Demo3 only
    SV11 = 0x04  # mV, Demo3 only
    PVDD_CURRENT = 0x05  # mA, on boards that sense it
    ERRORS = 0x06  # Errors. Writing 0 leaves the protect state, and makes later faults erase themselves
    FLASH_STATE = 0x07
    FLASH_MAX_LENGTH = 0x08
    WARNINGS = 0x09  # Warnings
    SUPPLY_STATE = 0x0A  # a SupplyState
    RUN_STATE = 0x0B  # a RunState
    RECEIVER_TEMPERATURE = 0x0C  # 0.01 C, signed, Demo3 only
    BOOT_OPTIONS = 0x0E  # BootOptions
    FIRMWARE_VERSION = 0x10  # see `version`
    HARDWARE_VERSION = 0x11  # a key of BOARDS
    FIRMWARE_SUFFIX = 0x12
    BOARD_VARIANT = 0x13
    PVDD_CALIBRATED = 0x15  # 10 mV
    VOP_MEASURED = 0x18  # 10 mV, a magnitude. The three measured voltages are refreshed every 200 ms
    PVDD_MEASURED = 0x19
    WEAK_PVDD_MEASURED = 0x1B
    HOST_BUS = 0x1F  # a HostBus
    RUNNING_IMAGE = 0x20  # an Image
    UPDATE_REQUEST = 0x21  # an Image
    LASER_DRIVER_FLAGS = 0x59  # DriverFlags, a byte for each driver
    PVDD_TARGET = 0x80  # 10 mV. Raised to MIN_PVDD if lower, and never lowered
    VOP_TARGET = 0x81  # 10 mV, negative
    LASER_ENABLE = 0x88  # after a reset the gate is open although this reads 0
    WORK_MODE = 0x8A  # only stored
    ERROR_ACKNOWLEDGE = 0x8E
    ERROR_MASK = 0x8F  # a set bit suppresses that error. MASK_AT_BOOT after a reset
    FLASH_OFFSET_HIGH = 0x90
    FLASH_OFFSET_LOW = 0x91
    FLASH_COMMAND = 0x92
    FLASH_DATA = 0x93
    IMU_ENABLE = 0x9C
    IMU_PERIOD = 0x9D  # ms
    CHANNEL_COUNT = 0x9F  # laser channels stepped through in each image; 0 means 32 less twice the offset
    SHORT_CIRCUIT_REPORTING = 0xA0
    EXPOSURE_REARM = 0xA1  # anything but 0 takes the exposure timer away
    STREAM_RUNNING = 0xA4
    WEAK_PVDD_TARGET = 0xA5  # 10 mV
    EXPOSURE_LIMIT = 0xA6  # us. A value outside EXPOSURE_LIMITS_US is ignored, yet reads back
    WEAK_EXPOSURE_LIMIT = 0xA8
    CHANNEL_OFFSET = 0xA9  # the channel that lights zone 0
    SUPPLIES = 0xBD  # 1 switches all on in sequence, 0 off
    HEARTBEAT = 0xBE  # 1 at boot
    LASER_SUPPLY = 0xF7  # 0: alternate by frame, 1: strong, 2: weak. Boots as strong although it reads 0


FIXED_CHANNELS = frozenset({0xF0, *range(0xF8, 0xFF), *range(0xC0, 0xC8)})  # these concentrate the light

MCU_TYPES = {0xA239: "BAT32A239", 0xF407: "STM32F407"}
BOARDS = {0x3000: "Demo3", 0x4000: "Demo4", 0x4004: "Demo4v3", 0x4100: "Mova", 0x4200: "Zuma"}
MASK_AT_BOOT = 0xFFFF
STEPS_PER_VOLT = STEPS_PER_DEGREE = 100
MIN_PVDD = 900
LASER_CHANNELS = 32
EXPOSURE_LIMITS_US = range(10, 4001)
EXPOSURE_OVERRUN_US = 150  # a channel is switched off this long after the limit
HEARTBEAT_S = 3.1  # this long after the last SPI or I2C command, the laser goes off


class Errors(IntFlag):
    PVDD_PEAK_CURRENT = 1 << 0
    LASER_DRIVER = 1 << 1
    PVDD = 1 << 2  # more than 2 V off target
    VOP = 1 << 3
    DV11 = 1 << 4
    SV11 = 1 << 5


class Warnings(IntFlag):
    AVERAGE_CURRENT = 1 << 0
    PVDD = 1 << 1  # more than 0.3 V off target
    VOP = 1 << 2  # more than 0.2 V off target


class DriverFlags(IntFlag):
    SUPPLY_GOOD = 1 << 0  # the only one that is no fault
    UNDERVOLTAGE = 1 << 1
    LDO_OVERCURRENT = 1 << 2
    OVERVOLTAGE = 1 << 3
    TOO_HOT = 1 << 4
    SHORTED_CHANNEL = 1 << 5
    EYE_SAFETY_TIME = 1 << 6
    LDO_FAULT = 1 << 7


class BootOptions(IntFlag):
    NO_HEARTBEAT = 1 << 4
    NO_POWER_CONTROL = 1 << 5
    POWER_AT_BOOT = 1 << 6
    NO_FAULT_HANDLING = 1 << 8


class SupplyState(IntEnum):
    UNKNOWN = 0
    RISING = 1
    ON = 2
    FALLING = 3
    OFF = 4


class RunState(IntEnum):
    UNKNOWN = 0
    NORMAL = 1
    PROTECT = 2


class HostBus(IntEnum):
    I2C = 0x0001
    SPI = 0x00FF


class Image(IntEnum):
    APPLICATION = 0x0A
    BOOTLOADER = 0x0B


def signed(value: int) -> int:
    """The number that a register's word stands for."""
    return value - (value >> 15 << 16)


def word(number: int) -> int:
    """The word that stands for a number, which may be negative."""
    return number & 0xFFFF


def version(value: int) -> str:
    """A version register as text: 0x1600 is "1.6.0"."""
    return f"{value >> 12}.{value >> 8 & 0xF}.{value & 0xFF}"
