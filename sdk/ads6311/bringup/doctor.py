"""Takes a module through the checks in order, and says what to do about each failure."""

import contextlib
import platform
from collections.abc import Callable, Generator, Iterator

import ads6311
from ads6311.bringup import checks
from ads6311.bringup.access import advise_access, check_permissions
from ads6311.bringup.connection import connect, resolve
from ads6311.bringup.findings import Check, Report, Verdict
from ads6311_core.errors import DeviceError, FaultError
from ads6311_core.files import FilePath
from ads6311_drivers.device import Device
from ads6311_drivers.links import AccessError, NoAnswerError
from ads6311_drivers.links.config import LinkConfig
from ads6311_drivers.rig import Rig

EXPECTED_CHECKS = 20  # for the progress bar only

_Examination = Callable[[Device, checks.Notes], Iterator[Check]]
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
    results: list[Check] = []
    with contextlib.closing(doctor.run()) as found:
        for check in found:
            results.append(check)
            if progress:
                progress(f"Checked {check.name}", min(len(results) / EXPECTED_CHECKS, 1))
    return Report(source.serial if isinstance(source, Rig) else str(source), tuple(results), doctor.notes.facts)


class _Doctor:
    """Each step needs those before it, so the first that fails ends the examination."""

    def __init__(self, target: Rig | str, transcript: FilePath | None) -> None:
        self._target, self._transcript = target, transcript
        self._rig = rig = target if isinstance(target, Rig) else None
        self._links: dict[str, LinkConfig] = {}
        versions = {"ads6311": ads6311.__version__, "python": platform.python_version(), "system": platform.platform()}
        self.notes = checks.Notes(versions)
        if rig:
            links = {"control": None if rig.listen_only else rig.control, "uart": rig.uart, "data": rig.data}
            self._links = {role: link for role, link in links.items() if link}
            self.notes.facts["rig"] = rig.model_dump(mode="json")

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
                if self._rig:
                    checks.follow_lines(device, self._rig)
                for step, examine in self._steps(device, barred):
                    for check in examine(device, self.notes):
                        yield check
                        if check.verdict is Verdict.FAIL and step in ("limits", "chip-bus", "stream"):
                            yield _not_reached(step)
                            return
                step = "shutdown"
        except DeviceError as error:
            yield (failure := self._failure(step, error))
            yield _not_reached(failure.name)
            return
        if self._rig and self.notes.frame:
            yield checks.check_calibration(self._rig, self.notes.frame)

    def _steps(self, device: Device, barred: set[str]) -> Iterator[tuple[str, _Examination]]:
        if not device.listen_only:
            yield "mcu-bus", checks.check_mcu_bus
            if not self._rig or ("uart" in self._links and "uart" not in barred):
                yield "uart", checks.check_uart
            yield "limits", checks.check_limits
            yield "supplies", checks.check_supplies
            yield "chip-bus", checks.check_chip_bus
        if "data" not in barred:
            yield "data-link", checks.check_data_link
            yield "stream", checks.check_stream
            yield "wire-guesses", checks.check_wire_guesses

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


def _not_reached(step: str) -> Check:
    return Check("remaining", Verdict.SKIP, f"The remaining checks wait for {step} to pass.")
