import random
import runpy
from pathlib import Path

import pytest

from ads6311.firmware import Image, Module, connect
from ads6311_core.errors import DeviceError, InputError
from ads6311_sim import VirtualModule
from ads6311_sim.firmware import build_image

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "firmware.py"))


def update(module, image, *allow, uart=False, **options):
    with connect(module, uart=uart) as mcu:
        return mcu.update(image, allow, **options)


def abandon(module, image, share):
    """Ctrl-C, once that much has been sent."""

    def progress(step, done):
        if step == "Writing" and done > share:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        update(module, image, uart=True, progress=progress)


@pytest.mark.parametrize("bus", ["SPI", "I2C", "UART"])
def test_a_second_run_finishes_after_a_sample_of_the_benchmarks_cuts(bus):
    steps, anywhere = BENCHMARK["find_cuts"](bus, points=1)
    cuts = random.Random(7).sample(steps, 10 if bus == "UART" else 3) + anywhere
    assert [BENCHMARK["survive"](cut) for cut in cuts] == [None] * len(cuts)


def test_three_full_chunks_survive_noise_on_the_bus(module):
    image, shares = Image(build_image("1.7.0", length=20_481)), []
    for tenth in range(20):
        module.inject("bit-errors", after_s=tenth / 10)
    status = update(module, image, progress=lambda step, share: shares.append(share))
    assert (status.firmware_version, module.mcu.program.image, module.mcu.boots) == ("1.7.0", image.data, 3)
    assert shares == sorted(shares) and shares[-1] == 1


@pytest.mark.parametrize("uart", [False, True])
def test_the_laser_and_supplies_are_off_before_the_reset_and_after_it(module, image, mocker, uart):
    for address in (0xBD, 0x88):
        module.control.write_mcu(address, 1)
    module.clock.sleep(0.1)
    mcu, reset, seen = module.mcu, module.mcu.reset, []
    assert mcu.firing
    mocker.patch.object(mcu, "reset", lambda: (seen.append((mcu.gate_open, mcu.read(0x0A))), reset()))
    update(module, image, uart=uart)
    assert seen[0] == (False, 4) and not mcu.gate_open and not mcu.chip_powered


@pytest.mark.parametrize(
    ("hardware", "options", "allow", "named"),
    [
        ("4.2.0", "", ["disable-heartbeat", "unknown-board"], "other-board"),
        ("4.0.4", "--disable-heartbeat", ["other-board"], "disable-heartbeat"),
        ("4.0.4", "--disable-heartbeat --boot-powerup", ["disable-heartbeat"], "boot-powerup"),
    ],
)
def test_a_risk_causes_no_write_until_it_is_allowed_by_name(module, sent, mocker, hardware, options, allow, named):
    image = Image(build_image("1.7.0", hardware, options=options))
    with pytest.raises(InputError, match=f"--allow {named}"):
        update(module, image, *allow)
    assert sent() and all(transfer[0] & 0x80 for transfer in sent())
    mocker.stopall()
    status = update(module, image, *allow, named, uart=True)
    assert (status.hardware_version, " ".join(status.boot_options)) == (hardware, options)
    assert not module.mcu.gate_open and not module.mcu.chip_powered


@pytest.mark.parametrize(("rig_says", "named"), [(None, "unknown-board"), ("4.0.4", "other-board")])
def test_in_the_bootloader_the_rig_is_believed_and_not_the_module(module, image, rig_says, named, caplog):
    abandon(module, image, 0)
    assert "run the same command again" in caplog.text
    mcu = Module(module.control, module.clock, module.serial, rig_says)
    assert (mcu.info().running, mcu.info().hardware_version, module.mcu.read(0x11)) == ("bootloader", None, 0x3000)
    with pytest.raises(InputError, match=f"--allow {named}"):
        mcu.update(Image(build_image("1.7.0", "3.0.0")))


def test_an_application_that_comes_back_overrules_a_wrong_rig(module):
    before = module.mcu.program.image
    module.control.write_mcu(0x21, 0x0B)
    module.clock.sleep(1)
    with pytest.raises(InputError, match=r"module reports 4\.0\.4"):
        Module(module.control, module.clock, "A", "4.2.0").update(Image(build_image("1.7.0", "4.2.0")))
    assert module.mcu.program.image == before and not module.mcu.gate_open


@pytest.mark.parametrize("uart", [False, True])
@pytest.mark.parametrize("sent_bytes", [2032, 4064, 6096, 10_160])
def test_another_half_sent_image_of_any_length_is_forgotten(module, image, sent_bytes, uart, caplog):
    abandon(module, Image(build_image("1.9.0", length=20_000)), (sent_bytes - 1) / 20_000)
    update(module, image, uart=uart)
    assert module.mcu.program.image == image.data and "Starting again" not in caplog.text


def test_a_brief_power_cut_is_ridden_out_in_one_run(module, image):
    module.inject("power-cut", after_s=4)
    assert update(module, image, uart=True).firmware_version == "1.7.0" and module.mcu.boots == 4


def test_an_application_that_reports_another_version_is_no_success(module, image, mocker):
    mocker.patch.object(module.mcu.program, "version", lambda place: 0x4004)
    with pytest.raises(DeviceError, match=r"reports version 4\.0\.4"):
        update(module, image, uart=True)


def test_a_chunk_larger_than_the_bootloaders_buffer_is_refused(image):
    with pytest.raises(InputError, match="up to 10240"):
        update(VirtualModule(), image, chunk_bytes=10_752)
