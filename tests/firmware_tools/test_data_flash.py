import pytest

from ads6311.firmware import Backup, Module, connect, restore_backup, save_backup
from ads6311_core.errors import DeviceError, InputError
from ads6311_sim import VirtualModule


@pytest.fixture
def mova():
    """Its I2C moves a piece at once, where the simulated SPI goes byte by byte."""
    return VirtualModule(board="Mova")


@pytest.fixture
def saved(mova, tmp_path):
    with connect(mova) as mcu:
        save_backup(mcu, tmp_path / "unit.flash")
    return tmp_path / "unit.flash"


def restore(module, path):
    with connect(module) as mcu:
        return restore_backup(mcu, path)


def test_a_backup_over_spi_is_exact_despite_noise_and_a_reset(module):
    module.inject("mcu-reset", after_s=0.005)
    for step in range(10):
        module.inject("bit-errors", after_s=step * 0.3)
    with connect(module) as mcu:
        assert mcu.backup() == Backup(module.serial, "4.0.4", bytes(module.mcu.flash.contents))
    assert module.mcu.boots == 2 and not module.mcu.gate_open


def test_a_restore_keeps_what_was_there_under_a_new_name_each_time(mova, saved):
    flash, kept = mova.mcu.flash.contents, {}
    for word in (b"one", b"two"):
        flash[4095:4098] = flash[-3:] = word
        before = bytes(flash)
        kept[restore(mova, saved)] = before
        assert flash == Backup.load(saved).data != before
    assert len(kept) == 2 and all(Backup.load(path).data == data for path, data in kept.items())


@pytest.mark.parametrize("off_s", [0.1, 100])
def test_a_sector_that_a_power_cut_erased_is_restored_too(mova, saved, mocker, off_s):
    flash, write, erased = mova.mcu.flash, mova.mcu.flash._write, []
    flash.contents[7000] ^= 1

    def cut(data):
        mocker.stopall()
        write(data)
        mova.mcu.reset(off_s)
        erased.append(set(flash.contents[4096:8192]))

    mocker.patch.object(flash, "_write", cut)
    if off_s > 1:
        with pytest.raises(DeviceError, match="earlier contents are in"):
            restore(mova, saved)
        mova.clock.sleep(off_s)
    restore(mova, saved)
    assert erased == [{0xFF}] and flash.contents == Backup.load(saved).data


@pytest.mark.parametrize("at", [30, 70_000, -1])
def test_a_damaged_or_short_backup_is_refused(saved, at):
    whole = bytearray(saved.read_bytes())
    whole[at] ^= 1
    for damaged in (whole, whole[:at]):
        saved.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            Backup.load(saved)


def test_another_units_backup_is_refused(saved):
    other = VirtualModule(unit=1, board="Mova")
    before = bytes(other.mcu.flash.contents)
    with pytest.raises(InputError, match="is of unit 'SIM-0000'"):
        restore(other, saved)
    assert other.mcu.flash.contents == before and list(saved.parent.iterdir()) == [saved]


def test_ctrl_c_in_a_restore_says_where_the_earlier_contents_are(mova, saved, caplog):
    def progress(step, share):
        if "Writing" in step:
            raise KeyboardInterrupt

    mova.mcu.flash.contents[0] ^= 1
    with connect(mova) as mcu, pytest.raises(KeyboardInterrupt):
        restore_backup(mcu, saved, progress=progress)
    assert str(next(saved.parent.glob("*.before-*"))) in caplog.text


def test_no_backup_is_taken_under_the_rig_of_another_board(module):
    with pytest.raises(InputError, match="not 'A1'"):
        Module(module.control, module.clock, "A1", "4.1.0").backup()


def test_a_backup_never_replaces_a_different_one(mova, saved):
    before = saved.read_bytes()
    mova.mcu.flash.contents[0] ^= 1
    with connect(mova) as mcu, pytest.raises(InputError, match="would be lost"):
        save_backup(mcu, saved)
    assert saved.read_bytes() == before


@pytest.mark.parametrize(
    ("board", "uart", "words"), [("Demo3", False, "no data flash"), ("Zuma", True, "cannot reach")]
)
def test_a_flash_that_is_out_of_reach_is_named(board, uart, words):
    with connect(VirtualModule(board=board), uart=uart) as mcu, pytest.raises(InputError, match=words):
        mcu.backup()
