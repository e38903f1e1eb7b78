"""What the MCU measures, in units and in words."""

from collections.abc import Callable

from ads6311_drivers.control.status import Identity, Telemetry, describe_errors, describe_warnings
from ads6311_drivers.spec import mcu_registers as mcu
from ads6311_drivers.spec.mcu_registers import DriverFlags, Register, SupplyState, signed

_DEMO3 = "Demo3"


class Gauges:
    """Each call reads the registers anew. It writes none."""

    def __init__(self, read: Callable[[int], int]) -> None:
        self._read = read

    def telemetry(self, identity: Identity, time_ns: int) -> Telemetry:
        def scaled(register: Register, steps: float, *, demo3_only: bool = False) -> float | None:
            return None if demo3_only and identity.board != _DEMO3 else signed(self._read(register)) / steps

        senses_current = identity.board == _DEMO3 or self._read(Register.BOARD_VARIANT) == 1
        return Telemetry(
            time_ns=time_ns,
            laser_temperature_c=self.celsius(Register.LASER_TEMPERATURE),
            receiver_temperature_c=scaled(Register.RECEIVER_TEMPERATURE, mcu.STEPS_PER_DEGREE, demo3_only=True),
            pvdd_v=self.volts(Register.PVDD_MEASURED),
            weak_pvdd_v=self.volts(Register.WEAK_PVDD_MEASURED),
            vop_v=-self.volts(Register.VOP_MEASURED),
            dv11_v=scaled(Register.DV11, 1000, demo3_only=True),
            sv11_v=scaled(Register.SV11, 1000, demo3_only=True),
            pvdd_current_ma=signed(self._read(Register.PVDD_CURRENT)) if senses_current else None,
            supplies=self.supplies(),
            laser_on=bool(self._read(Register.LASER_ENABLE)),
            protected=self._read(Register.RUN_STATE) == mcu.RunState.PROTECT,
            faults=self.faults(),
            warnings=describe_warnings(self._read(Register.WARNINGS)),
        )

    def faults(self) -> tuple[str, ...]:
        if not (errors := self._read(Register.ERRORS)):
            return ()
        flags = self._read(Register.LASER_DRIVER_FLAGS)
        return describe_errors(errors, DriverFlags(flags & 0xFF), DriverFlags(flags >> 8))

    def supplies(self) -> str:
        state = self._read(Register.SUPPLY_STATE)
        return SupplyState(state).name.lower() if state <= max(SupplyState) else "unknown"

    def volts(self, register: Register) -> float:
        return abs(signed(self._read(register))) / mcu.STEPS_PER_VOLT

    def celsius(self, register: Register) -> float:
        return signed(self._read(register)) / mcu.STEPS_PER_DEGREE
