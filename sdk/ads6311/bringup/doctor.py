"""Checks a module link by link, and says what to do about each failure."""

import contextlib
import dataclasses
import itertools
import platform
from collections.abc import Callable, Generator, Iterator
from typing import Any

import ads6311
from ads6311.bringup.access import advise_access, check_permissions
from ads6311.bringup.comparisons import corrected
from ads6311.bringup.connection import connect, resolve
from ads6311.bringup.findings import Check, Report, Verdict
from ads6311.bringup.probing import probe_wire
from ads6311.bringup.registers import dump_registers
from ads6311_drivers import registers as reg
from ads6311_drivers.device import Device
from ads6311_drivers.errors import DeviceError, FaultError, InputError, SettingsError
from ads6311_drivers.files import FilePath
from ads6311_drivers.frames import Frame
from ads6311_drivers.limits import Limits
from ads6311_drivers.links import AccessError, NoAnswerError, UnpluggedError
from ads6311_drivers.links.config import LinkConfig
from ads6311_drivers.mcu_registers import Register
from ads6311_drivers.rig import Rig

KNOWN_FIRMWARE = "1.6.0"
IMU_BOARDS = ("Demo4v3",)
BUS_READS = 50
IMU_PERIOD_MS, IMU_WAIT_S = 50, 2.0
STREAM_FRAMES = 5
SLOW_SHARE = 0.7  # of the timing model's frame rate, which is rough
INFO_BYTES_KNOWN = 4
EXPECTED_CHECKS = 20  # for the progress bar only

_WIRING = {
    "usb-iss": "Check the module's input power, a shared ground, the bridge's voltage link, and `mcu_bus`.",
    "spidev": "Check the module's input power, a shared ground, the chip select, and a lower `spi_khz`.",
    "i2c-dev": "Check the module's input power, the pull-ups, and that this board's MCU is on I2C: most are on SPI.",
    "vendor-ioctl": "Check that this node is the sensor driver's, and that the vendor's own program is closed.",
    "uart": "Check that TX and RX are crossed, and the shared ground.",
}


def diagnose(
    source: Rig | FilePath,
    *,
    transcript: FilePath | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Report:
    """Run every check that can be made on a rig or a `sim://` address.

    The laser fires for a few frames, at the rig's own exposure, and only if the rig states its limits. A rig file that
    cannot be read raises InputError; whatever is wrong with the module is in the report.
    """
    target = resolve(source)
    doctor = _Doctor(target, transcript)
    checks: list[Check] = []
    with contextlib.closing(doctor.run()) as found:
        for check in found:
            checks.append(check)
            if progress:
                progress(f"Checked {check.name}", min(len(checks) / EXPECTED_CHECKS, 1))
    return Report(source.serial if isinstance(source, Rig) else str(source), tuple(checks), doctor.facts)


class _Doctor:
    """Each step needs those before it, so the first that fails ends the examination."""

    def __init__(self, target: Rig | str, transcript: FilePath | None) -> None:
        self._target, self._transcript = target, transcript
        self._rig = rig = target if isinstance(target, Rig) else None
        self._frame: Frame | None = None
        self._links: dict[str, LinkConfig] = {}
        self.facts: dict[str, Any] = {
            "ads6311": ads6311.__version__,
            "python": platform.python_version(),
            "system": platform.platform(),
        }
        if rig:
            links = {"control": None if rig.listen_only else rig.control, "uart": rig.uart, "data": rig.data}
            self._links = {role: link for role, link in links.items() if link}
            self.facts["rig"] = rig.model_dump(mode="json")

    def run(self) -> Generator[Check, None, None]:
        permissions = {role: check_permissions(role, link) for role, link in self._links.items()}
        yield from filter(None, permissions.values())
        barred = {role for role, check in permissions.items() if check and check.verdict is Verdict.FAIL}
        if "control" in barred:
            yield _not_reached("control-permissions")
            return
        target = self._rig.replace(uart=None) if self._rig and "uart" in barred else self._target
        step = "mcu-bus" if "control" in self._links or not self._rig else "data-link"
        try:
            with connect(target, transcript=self._transcript) as device:
                for step, examine in self._steps(device, barred):
                    for check in examine(device):
                        yield check
                        if check.verdict is Verdict.FAIL and step in ("limits", "chip-bus", "stream"):
                            yield _not_reached(step)
                            return
                step = "shutdown"
        except DeviceError as error:
            yield (failure := self._failure(step, error))
            yield _not_reached(failure.name)
            return
        if self._rig and self._frame:
            yield _check_calibration(self._rig, self._frame)

    def _steps(self, device: Device, barred: set[str]) -> Iterator[tuple[str, Callable[[Device], Iterator[Check]]]]:
        if not device.listen_only:
            yield "mcu-bus", self._mcu_bus
            if not self._rig or ("uart" in self._links and "uart" not in barred):
                yield "uart", _uart
            yield "limits", _limits
            yield "supplies", self._supplies
            yield "chip-bus", self._chip_bus
        if "data" not in barred:
            yield "data-link", _data_link
            yield "stream", self._stream
            yield "wire-guesses", _wire_guesses

    def _failure(self, step: str, error: DeviceError) -> Check:
        """The driver's errors give their own next step, after the cause."""
        detail, stop, advice = str(error).partition(". ")
        link = self._links.get("data" if step in ("data-link", "stream") else "control")
        if isinstance(error, AccessError):
            named = [each for each in self._links.values() if any(path in str(error) for path in each.paths)]
            if link := next(iter(named), link):
                advice = advise_access(link)
        elif isinstance(error, FaultError):
            step = step if step == "supplies" else "faults"
            advice = "Remove that cause, and run this again. The laser is off."
        elif isinstance(error, NoAnswerError) and step == "mcu-bus" and link:
            advice = f"{advice} {_WIRING.get(link.kind, '')}".strip()
        return Check(step, Verdict.FAIL, detail + stop.strip(), advice or "Check the cables, and run this again.")

    def _mcu_bus(self, device: Device) -> Iterator[Check]:
        if not (identity := device.identity):
            return
        self.facts["identity"] = dataclasses.asdict(identity)
        wrong = sum(device.read_mcu(Register.MCU_TYPE) != identity.mcu_type for _ in range(BUS_READS))
        detail = (
            f"Board {identity.board} {identity.hardware_version} answers, with firmware {identity.firmware_version}."
        )
        if wrong:
            advice = "Shorten the wires, or lower the bus's clock."
            yield Check("mcu-bus", Verdict.FAIL, f"{detail} But {wrong} of {BUS_READS} reads were wrong.", advice)
        elif identity.firmware_version != KNOWN_FIRMWARE or identity.board == "unknown":
            advice = f"Only firmware {KNOWN_FIRMWARE} on the vendor's boards is documented. Ask its maker what differs."
            yield Check("mcu-bus", Verdict.WARN, detail, advice)
        else:
            yield Check("mcu-bus", Verdict.PASS, detail)

    def _supplies(self, device: Device) -> Iterator[Check]:
        if faults := (before := device.telemetry()).faults:
            advice = "Powering up clears it. If it comes back, tell the module's maker."
            yield Check("earlier-fault", Verdict.WARN, f"The MCU holds a fault: {'; '.join(faults)}.", advice)
        self.facts["telemetry"] = dataclasses.asdict(before)
        device.power_up()
        self.facts["telemetry"] = dataclasses.asdict(now := device.telemetry())
        detail = (
            f"PVDD is {now.pvdd_v:.2f} V and VOP {now.vop_v:.2f} V, with the laser at {now.laser_temperature_c:.1f} C."
        )
        if troubles := now.faults + now.warnings:
            advice = (
                "Check that the input supply has current to spare, and that this board can make the rig's voltages."
            )
            yield Check("supplies", Verdict.FAIL, f"{detail} The MCU reports: {'; '.join(troubles)}.", advice)
        else:
            yield Check("supplies", Verdict.PASS, detail)

    def _chip_bus(self, device: Device) -> Iterator[Check]:
        settings = device.settings
        device.configure(settings)
        self.facts["registers"] = {each.name: each.value for each in dump_registers(device)}
        wrong = sum(device.read_chip(reg.PLL1_FB.address) != settings.pll.feedback for _ in range(BUS_READS))
        if wrong:
            detail = f"{wrong} of {BUS_READS} reads of a register that was just written were wrong."
            yield Check("chip-bus", Verdict.FAIL, detail, "Check the pull-ups and `chip_address`, or slow the bus.")
        else:
            yield Check("chip-bus", Verdict.PASS, "The chip took the settings, and reads them back.")

    def _stream(self, device: Device) -> Iterator[Check]:
        try:
            frames = _take_frames(device)
        except DeviceError as error:
            if isinstance(error, FaultError) or "info_twin_bytes" not in str(error) or not _twins_differ(device):
                raise
            detail = "Rolls decode only if their two info packets may differ after the known fields."
            yield corrected("stream", detail, info_twin_bytes=INFO_BYTES_KNOWN)
            return
        self._frame = next(iter(frames), None)
        yield _judge_stream(device, frames)


def _uart(device: Device) -> Iterator[Check]:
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


def _limits(device: Device) -> Iterator[Check]:
    if device.limits:
        yield Check("limits", Verdict.PASS, "The laser's limits are stated, and the settings keep within them.")
    else:
        advice = f"Ask the module's maker for {', '.join(Limits.model_fields)}, and put them under [limits]."
        yield Check("limits", Verdict.FAIL, "The rig states no laser limits, so nothing was powered or fired.", advice)


def _data_link(device: Device) -> Iterator[Check]:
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
        device.settings.expected_frame_rate_hz,
    )
    detail += f", at {rate_hz:.1f} a second ({expected_hz:.1f} by the timing model)."
    if device.settings.sync == "master" and rate_hz < SLOW_SHARE * expected_hz:
        return Check("stream", Verdict.WARN, detail, "Check that the host is idle, and see `exposure-unit`.")
    return Check("stream", Verdict.PASS, detail)


def _wire_guesses(device: Device) -> Iterator[Check]:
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


def _check_calibration(rig: Rig, frame: Frame) -> Check:
    from ads6311.calibration import Calibration
    from ads6311.store import find_calibration

    try:
        calibration = Calibration.load(rig.calibration) if rig.calibration else find_calibration(rig.serial)
        if calibration:
            calibration.check(frame)
    except InputError as error:
        detail, stop, advice = str(error).partition(". ")
        return Check("calibration", Verdict.FAIL, detail + stop.strip(), advice)
    if not calibration:
        advice = "Until it is calibrated, use depth(method='none'). Then name the file as `calibration` in the rig."
        return Check("calibration", Verdict.WARN, f"Unit {rig.serial} has none, in the rig or the store.", advice)
    return Check("calibration", Verdict.PASS, f"That of unit {rig.serial} holds for these settings.")


def _not_reached(step: str) -> Check:
    return Check("remaining", Verdict.SKIP, f"The remaining checks wait for {step} to pass.")
