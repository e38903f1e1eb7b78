"""The protocol's worked examples, and how the host gets back in step."""

from types import SimpleNamespace

import pytest

from ads6311_drivers.links import NoAnswerError
from ads6311_drivers.links.mcu_bus import ATTEMPTS, I2cMcu, SpiMcu, command
from ads6311_drivers.spec import mcu_registers as mcu
from ads6311_drivers.spec.mcu_registers import Register


@pytest.fixture
def spi(new_module):
    """The MCU through a tap on the wire, which `deaf` breaks on the way back."""
    tap = SimpleNamespace(module=new_module(), sent=[], received=[], deaf=False)

    def transfer(data):
        reply = tap.module.spi.transfer(data)
        tap.sent.append(data.hex(" ").upper())
        tap.received.append(reply.hex(" ").upper())
        return bytes(len(data)) if tap.deaf else reply

    tap.transfer = transfer
    tap.mcu = SpiMcu(tap, tap.module.clock)
    return tap


def test_worked_example_of_the_mcu_type(spi):
    assert spi.mcu.read(Register.MCU_TYPE) == 0xA239
    assert (spi.sent[0], spi.received[1]) == ("80 00 00 00 8F", "00 A2 39 94")


def test_worked_example_of_a_temperature_below_zero(spi):
    spi.module.inject("overheat", temperature_c=-5.25)
    assert mcu.signed(spi.mcu.read(Register.LASER_TEMPERATURE)) / mcu.STEPS_PER_DEGREE == -5.25
    assert (spi.sent[0], spi.received[1]) == ("80 02 00 00 8D", "02 FD F3 01")


def test_worked_example_of_the_bias(spi):
    spi.mcu.write(Register.VOP_TARGET, mcu.word(-22 * mcu.STEPS_PER_VOLT))
    assert spi.sent[0] == "00 81 F7 68 11"


def test_a_bad_reply_is_followed_by_filler_and_a_second_try(spi):
    spi.module.inject("bit-errors")
    assert spi.mcu.read(Register.HARDWARE_VERSION) == 0x4004
    assert spi.sent[2:4] == [" ".join(["FF"] * 15), spi.sent[0]] and spi.mcu.retries == 1


@pytest.mark.parametrize("left_behind", [command(0x80, 1)[:size] for size in range(1, 5)] + [command(0x8000)])
def test_the_first_write_closes_the_gate_whatever_a_killed_program_left_behind(spi, left_behind):
    spi.module.spi.transfer(left_behind)
    spi.module.clock.sleep(0.001)
    spi.mcu.write(Register.LASER_ENABLE, 0)
    assert not spi.module.laser_gate_open


def test_the_laser_is_stopped_even_if_no_reply_gets_through(spi):
    spi.deaf = True
    with pytest.raises(NoAnswerError, match=f"{ATTEMPTS} attempts.*wiring"):
        spi.mcu.write(Register.LASER_ENABLE, 0)
    assert not spi.module.laser_gate_open


def test_an_exchange_that_ctrl_c_cut_short_does_not_spoil_the_next(spi, mocker):
    spi.mcu.read(Register.MCU_TYPE)
    patch = mocker.patch.object(spi.module.clock, "sleep", side_effect=KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        spi.mcu.read(Register.ERRORS)
    mocker.stop(patch)
    spi.module.clock.sleep(0.001)
    spi.mcu.write(Register.LASER_ENABLE, 0)
    assert not spi.module.laser_gate_open


@pytest.mark.parametrize("board", ["Demo4v3", "Mova"])
def test_a_read_outlasts_a_reset(new_module, board):
    module = new_module(board)
    module.inject("mcu-reset")
    assert module.control.read_mcu(Register.ERROR_MASK) == mcu.MASK_AT_BOOT and module.control.mcu.retries


def test_an_mcu_that_was_built_for_the_other_bus_is_reported(new_module):
    module = new_module("Demo4v3")
    with pytest.raises(NoAnswerError, match="built for this bus"):
        I2cMcu(module.i2c, module.clock).read(Register.MCU_TYPE)
