import pytest

from ads6311_core.errors import LimitError, SettingsError
from ads6311_drivers.settings.limits import Limits
from ads6311_drivers.settings.model import Guesses, Roi, Settings
from ads6311_drivers.settings.program import compile_program
from ads6311_drivers.spec import registers as reg

STATED = {
    "pvdd_v": 20,
    "vop_v": -22,
    "max_pvdd_v": 24,
    "max_vop_v": 25,
    "max_exposure_us": 500,
    "max_duty_cycle": 0.005,
    "max_temperature_c": 70,
}
LIMITS = Limits(**STATED)


@pytest.mark.parametrize("name", STATED)
def test_no_limit_has_a_default(name):
    with pytest.raises(SettingsError, match=f"needs {name}"):
        Limits(**{other: value for other, value in STATED.items() if other != name})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pvdd_v": 24.1}, "beyond max_pvdd_v"),
        ({"vop_v": -25.1}, "beyond max_vop_v"),
        ({"pvdd_v": 8}, "pvdd_v=8"),  # the MCU would raise it to 9
        ({"max_pvdd_v": 2400}, "max_pvdd_v=2400"),
        ({"max_exposure_us": 159}, "cannot be enforced"),
        ({"max_duty_cycle": 5}, "max_duty_cycle=5"),
        ({"max_duty_cycle": 1}, "max_duty_cycle=1"),
        ({"max_duty_cycle": True}, "max_duty_cycle=True"),
        ({"max_temperature_c": float("nan")}, "max_temperature_c"),
        ({"max_exposure_us": float("inf")}, "max_exposure_us"),
    ],
)
def test_limits_that_cannot_be_kept_are_refused(change, message):
    with pytest.raises(SettingsError, match=message):
        LIMITS.replace(**change)


@pytest.mark.parametrize(("limit_us", "timer_us"), [(160, 10), (500.9, 350), (4000, 3850), (9000, 4000)])
def test_the_timer_ends_an_exposure_within_the_limit_and_is_one_that_the_mcu_accepts(limit_us, timer_us):
    assert LIMITS.replace(max_exposure_us=limit_us).timer_us == timer_us


def memory_of(settings):
    program, memory = compile_program(settings), bytearray(0x3000)
    for address, value in program.system + program.output:
        memory[address] = value
    memory[reg.ROI_ADDRESS : reg.ROI_ADDRESS + len(program.roi)] = program.roi
    return memory


@pytest.mark.parametrize(
    "judge",
    [LIMITS.check, lambda settings: LIMITS.check_memory(memory_of(settings), settings.guesses.exposure_unit_us)],
    ids=["settings", "registers"],
)
def test_settings_and_registers_are_judged_alike(judge):
    for allowed in [{"exposure": 500}, {"laser_period_ns": 610}, {"exposure": 4095, "laser_outputs": 0}]:
        judge(Settings(**allowed))
    for changes, message in [
        ({"exposure": 501}, "at most 500"),
        ({"exposure": 251, "guesses": Guesses(exposure_unit_us=2)}, "at most 250"),
        ({"laser_period_ns": 600}, "duty cycle"),
        ({"pulse_width_ns": 6.06}, "duty cycle"),
    ]:
        with pytest.raises(LimitError, match=message):
            judge(Settings(**changes))


@pytest.mark.parametrize("scan", [{}, {"scan": "2d", "segments_per_roll": 2}])
def test_the_last_zone_is_judged_too(scan):
    settings = Settings(roi=Roi(bands=5, segments=6), **scan)
    memory = memory_of(settings)
    memory[reg.ROI_ADDRESS + len(compile_program(settings).roi) // 5 * 4 + 1] = 0x0F
    with pytest.raises(LimitError, match="Zone 4"):
        LIMITS.check_memory(memory, 1.0)


def test_no_exposure_may_outlast_the_longest_timer():
    with pytest.raises(LimitError, match="MCU's timer allows 4150"):
        LIMITS.replace(max_exposure_us=9000).check(Settings(exposure=2100, guesses=Guesses(exposure_unit_us=2)))
