"""The doctor's checks of each link, the supplies, the stream and the calibration."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

from ads6311.bringup.comparisons import corrected
from ads6311.bringup.findings import Check, Verdict
from ads6311.bringup.probing import probe_wire
from ads6311.bringup.registers import dump_registers
from ads6311.calibration import Calibration
from ads6311_core.errors import DeviceError, FaultError, InputError, SettingsError
from ads6311_drivers.device import Device
from ads6311_drivers.frames import Frame
from ads6311_drivers.links import NoAnswerError, UnpluggedError
from ads6311_drivers.rig import Rig
from ads6311_drivers.settings.limits import Limits
from ads6311_drivers.spec import registers as reg
from ads6311_drivers.spec.mcu_registers import Register

KNOWN_FIRMWARE = "1.6.0"
IMU_BOARDS = ("Demo4v3",)
BUS_READS = 50
IMU_PERIOD_MS, IMU_WAIT_S = 50, 2.0
STREAM_FRAMES = 5
SLOW_SHARE = 0.7  # of the timing model's frame rate, which is rough
INFO_BYTES_KNOWN = 4


@dataclasses.dataclass
class Notes:
    """What the checks learn on the way."""

    facts: dict[str, Any]
    """For the report."""
    frame: Frame | None = None


def check_mcu_bus(device: Device, notes: Notes) -> Iterator[Check]:
    if not (identity := device.identity):
        return
    notes.facts["identity"] = dataclasses.asdict(identity)
    wrong = sum(device.read_mcu(Register.MCU_TYPE) != identity.mcu_type for _ in range(BUS_READS))
    detail = f"Board {identity.board} {identity.hardware_version} answers, with firmware {identity.firmware_version}."
    if wrong:
        advice = "Shorten the wires, or lower the bus's clock."
        yield Check("mcu-bus", Verdict.FAIL, f"{detail} But {wrong} of {BUS_READS} reads were wrong.", advice)
    elif identity.firmware_version != KNOWN_FIRMWARE or identity.board == "unknown":
        advice = f"Only firmware {KNOWN_FIRMWARE} on the vendor's boards is documented. Ask its maker what differs."
        yield Check("mcu-bus", Verdict.WARN, detail, advice)
    else:
        yield Check("mcu-bus", Verdict.PASS, detail)


def check_supplies(device: Device, notes: Notes) -> Iterator[Check]:
    if faults := (before := device.telemetry()).faults:
        advice = "Powering up clears it. If it comes back, tell the module's maker."
        yield Check("earlier-fault", Verdict.WARN, f"The MCU holds a fault: {'; '.join(faults)}.", advice)
    notes.facts["telemetry"] = dataclasses.asdict(before)
    device.power_up()
    notes.facts["telemetry"] = dataclasses.asdict(now := device.telemetry())
    detail = f"PVDD is {now.pvdd_v:.2f} V and VOP {now.vop_v:.2f} V, with the laser at {now.laser_temperature_c:.1f} C."
    if troubles := now.faults + now.warnings:
        advice = "Check that the input supply has current to spare, and that this board can make the rig's voltages."
        yield Check("supplies", Verdict.FAIL, f"{detail} The MCU reports: {'; '.join(troubles)}.", advice)
    else:
        yield Check("supplies", Verdict.PASS, detail)


def check_chip_bus(device: Device, notes: Notes) -> Iterator[Check]:
    settings = device.settings
    device.configure(settings)
    notes.facts["registers"] = {each.name: each.value for each in dump_registers(device)}
    wrong = sum(device.read_chip(reg.PLL1_FB.address) != settings.pll.feedback for _ in range(BUS_READS))
    if wrong:
        detail = f"{wrong} of {BUS_READS} reads of a register that was just written were wrong."
        yield Check("chip-bus", Verdict.FAIL, detail, "Check the pull-ups and `chip_address`, or slow the bus.")
    else:
        yield Check("chip-bus", Verdict.PASS, "The chip took the settings, and reads them back.")


def check_stream(device: Device, notes: Notes) -> Iterator[Check]:
    try:
        frames = _take_frames(device)
    except DeviceError as error:
        if isinstance(error, FaultError) or "info_twin_bytes" not in str(error) or not _twins_differ(device):
            raise
        detail = "Rolls decode only if their two info packets may differ after the known fields."
        yield corrected("stream", detail, info_twin_bytes=INFO_BYTES_KNOWN)
        return
    notes.frame = next(iter(frames), None)
    yield _judge_stream(device, frames)


def check_uart(device: Device, notes: Notes) -> Iterator[Check]:
    if not device.identity or device.identity.board not in IMU_BOARDS:
        yield Check("uart", Verdict.SKIP, "The port opens, but only a board with an IMU can be made to print.")
        return
    device.start_imu(IMU_PERIOD_MS)
    # The MCU's clock is not ours to sleep on, as it may be a simulated one. Asking it the time lets time pass.
    deadline_ns = device.telemetry().time_ns + IMU_WAIT_S * 1e9
    while not (samples := device.read_imu()) and device.telemetry().time_ns < deadline_ns:
        pass
    device.write_mcu(Register.IMU_ENABLE, 0)
    if samples:
        yield Check("uart", Verdict.PASS, "The MCU's IMU lines arrive, with good checksums.")
    else:
        advice = "Connect the module's TX to the adapter's RX, with a shared ground, or take [uart] out of the rig."
        yield Check("uart", Verdict.FAIL, f"No IMU line came within {IMU_WAIT_S:g} s.", advice)


def check_limits(device: Device, notes: Notes) -> Iterator[Check]:
    if device.limits:
        yield Check("limits", Verdict.PASS, "The laser's limits are stated, and the settings keep within them.")
    else:
        advice = f"Ask the module's maker for {', '.join(Limits.model_fields)}, and put them under [limits]."
        yield Check("limits", Verdict.FAIL, "The rig states no laser limits, so nothing was powered or fired.", advice)


def check_data_link(device: Device, notes: Notes) -> Iterator[Check]:
    device.open_data()
    yield Check("data-link", Verdict.PASS, "It opens.")


def _take_frames(device: Device) -> list[Frame]:
    with contextlib.closing(device.frames()) as frames:
        return list(itertools.islice(frames, STREAM_FRAMES))


def _twins_differ(device: Device) -> bool:
    if device.listen_only:
        return False
    settings = device.settings
    device.configure(settings.replace(guesses=settings.guesses.replace(info_twin_bytes=INFO_BYTES_KNOWN)))
    with contextlib.suppress(DeviceError):
        return any(frame.bands_arrived.all() for frame in _take_frames(device))
    return False


def _judge_stream(device: Device, frames: list[Frame]) -> Check:
    whole = [frame for frame in frames if frame.bands_arrived.all()]
    detail = f"{len(whole)} of {len(frames)} frames arrived whole"
    faster = "Check the data link's cable and buffers, or set a lower `frame_rate_hz` or a smaller ROI."
    if not whole:
        return Check("stream", Verdict.FAIL, f"{detail}.", faster)
    # A stream may start within an image, and a file may end within one.
    damaged = any(not frame.bands_arrived.all() for frame in frames[1:-1])
    if damaged or device.statistics.reconnections:
        return Check("stream", Verdict.WARN, f"{detail}, with {device.statistics.reconnections} reconnections.", faster)
    span_ns = int(whole[-1].band_time_ns[-1] - whole[0].band_time_ns[-1])
    if span_ns <= 0 or device.listen_only:
        return Check("stream", Verdict.PASS, f"{detail}.")
    rate_hz, expected_hz = (
        (whole[-1].sequence - whole[0].sequence) * 1e9 / span_ns,
        device.placed_settings.expected_frame_rate_hz,
    )
    detail += f", at {rate_hz:.1f} a second ({expected_hz:.1f} by the timing model)."
    if device.settings.sync == "master" and rate_hz < SLOW_SHARE * expected_hz:
        return Check("stream", Verdict.WARN, detail, "Check that the host is idle, and see `exposure-unit`.")
    return Check("stream", Verdict.PASS, detail)


def check_wire_guesses(device: Device, notes: Notes) -> Iterator[Check]:
    if device.listen_only:
        yield Check("wire-guesses", Verdict.SKIP, "A listen-only rig cannot switch between echoes and histograms.")
        return
    try:
        yield from probe_wire(device, device.settings)
    except (FaultError, NoAnswerError, UnpluggedError):
        raise
    except (DeviceError, SettingsError) as error:
        advice = "A link with fixed frame sizes cannot carry the small frames that these checks take."
        yield Check("wire-guesses", Verdict.WARN, f"They could not all be tested. {error}", advice)


def _find_calibration(rig: Rig) -> Calibration | None:
    from ads6311.store import find_calibration

    if rig.calibration:
        return Calibration.load(rig.calibration)
    return find_calibration(rig.serial, sampling=rig.settings.sampling)


def follow_lines(device: Device, rig: Rig) -> None:
    """The checks need the rows that the laser lights. `check_calibration` reports a calibration that is at fault."""
    with contextlib.suppress(InputError):
        if calibration := _find_calibration(rig):
            device.follow(calibration.lines)


def check_calibration(rig: Rig, frame: Frame) -> Check:
    try:
        calibration = _find_calibration(rig)
        if calibration:
            calibration.check(frame)
    except InputError as error:
        detail, stop, advice = str(error).partition(". ")
        return Check("calibration", Verdict.FAIL, detail + stop.strip(), advice)
    if not calibration:
        advice = "Until it is calibrated, use depth(method='none'). Then name the file as `calibration` in the rig."
        return Check("calibration", Verdict.WARN, f"Unit {rig.serial} has none, in the rig or the store.", advice)
    return Check("calibration", Verdict.PASS, f"That of unit {rig.serial} holds for these settings.")
