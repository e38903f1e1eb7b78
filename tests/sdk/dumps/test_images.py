import codecs

import numpy as np
import pytest

import ads6311
from ads6311.recording import record

NARROW = ads6311.Settings(mode="histogram", first_bin=100, bins=12)


def as_text(counts):
    """As SpadisApp writes it. Pixels repeat, so that a frame takes little time to make."""
    return "".join("".join(f"{count} " for count in pixel) + "\n" for pixel in counts) * (192 * 256 // len(counts))


@pytest.fixture(scope="module")
def counts():
    return np.random.default_rng(0).integers(0, 4096, (256 * 3, 12))


@pytest.fixture(scope="module")
def wall(tmp_path_factory):
    """A full dump, with a peak at bin 100 + column."""
    counts = np.zeros((256, 672), int)
    for offset, height in enumerate((40, 150, 40)):
        counts[np.arange(256), np.arange(256) + 99 + offset] = height
    path = tmp_path_factory.mktemp("dump") / "RawDataHistogramMap_frame_0_1770463592301086.txt"
    path.write_text(as_text(counts))
    return path


def first(path, **options):
    with ads6311.open(path, **options) as dump:
        return next(iter(dump))


def test_a_dump_gives_depth_and_points_with_no_calibration(wall):
    with ads6311.open(wall, bin_ns=0.75) as dump:
        (depth,) = dump.depth(method="none", lens=ads6311.Lens(fx=120, fy=120, cx=128, cy=96))
    expected_m = ((np.arange(256) + 100.5) * 0.75 - 13) * 0.299792458 / 2
    assert depth.range_m == pytest.approx(np.tile(expected_m, (192, 1)), abs=0.01)
    assert len(depth.points()) == 192 * 256
    assert depth.frame.band_time_ns[0] == 1770463592301086000


def test_it_asks_for_what_neither_it_nor_the_calibration_holds(wall, calibration, tmp_path):
    with ads6311.open(wall) as dump:
        frame = dump.frame(0)
        assert frame.histograms[5, 7, 107] == 150
        with pytest.raises(ads6311.InputError, match="--bin-ns"):
            ads6311.Deglarer(None, "none")(frame)
        with pytest.raises(ads6311.InputError, match="--pulses"):
            next(dump.depth(calibration))
    with ads6311.open(wall, pulses=400) as dump:
        sampling = next(dump.depth(calibration, method="none")).frame.sampling
    assert (sampling.bin_width_s, sampling.pulses) == (calibration.holds_for.bin_width_s, 400)
    with pytest.raises(ads6311.InputError, match="nanoseconds"):
        ads6311.open(wall, bin_ns=750)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode() + b"\x1a",
        lambda text: text.replace(" \n", "\r").rstrip().encode(),
        lambda text: ("\n" + text.replace(" ", "\t").replace("\n", "\n\n")).encode(),
        lambda text: text.replace(" \n", "\n").replace(" ", ",").encode(),
    ],
    ids=["plain", "windows", "trimmed", "tabs-and-blank-lines", "commas"],
)
def test_it_reads_the_same_however_it_was_saved(counts, tmp_path, save):
    (path := tmp_path / "1.TXT").write_bytes(save(as_text(counts)))
    frame = first(path, settings=NARROW)
    assert np.array_equal(frame.histograms, np.tile(counts, (64, 1)).reshape(192, 256, 12))
    assert frame.sampling.first_bin == 100


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[: text.index("\n", 9000)], "cut short: it has 1"),
        (lambda text: text[:-20], "line 49152: it has"),
        (lambda text: text + text, "more lines than"),
        (lambda text: text + "4096 ", "line 49153: cannot use '4096'"),
        (lambda text: text.replace("\n", "\n-", 1), "line 2: cannot use '-"),
        (lambda text: "Notes\n" + text, "no dump"),
        (lambda text: text.replace("\n", ""), "line of over"),
    ],
)
def test_a_bad_dump_is_refused_with_its_cause(counts, tmp_path, change, words):
    (path := tmp_path / "1.txt").write_text(change(as_text(counts)))
    with pytest.raises(ads6311.InputError, match=words):
        first(path, settings=NARROW)


def test_an_oversized_dump_is_refused_unread(tmp_path):
    with (path := tmp_path / "1.txt").open("wb") as file:
        file.truncate(10**9)
    with pytest.raises(ads6311.InputError, match="over 700 MB"):
        first(path)


def test_blocks_that_hold_no_count_are_not_measured(counts, tmp_path):
    counts = counts.copy()
    counts.reshape(3, 256, 12)[:, 14:32] = 0
    (path := tmp_path / "1.txt").write_text(as_text(counts))
    assert np.flatnonzero(~first(path, settings=NARROW).measured[100]).tolist() == list(range(16, 32))


@pytest.mark.parametrize(
    "names",
    [
        ["2.txt", "9.txt", "10.txt"],
        [f"RawDataHistogramMap_frame_{stamp}.txt" for stamp in ("2_50", "9_7", "10_8")],
        [f"RawDataHistogramMap_frame_{stamp}.txt" for stamp in ("0_9", "1_10", "0_11")],
    ],
)
def test_a_folder_is_read_in_frame_order_without_its_other_files(tmp_path, names):
    for name in names:
        (tmp_path / name).write_text("1 " * 672)
    for name, text in (("Depth_frame_0.txt", "1," * 256), ("notes.txt", "sunny"), ("GrayImage_frame_0_1.raw", "")):
        (tmp_path / name).write_text(text)
    (tmp_path / names[1]).write_text("")  # damaged, and so to be reported when its turn comes
    with ads6311.open(tmp_path) as dump:
        assert ([path.name for path in dump.files], dump.frame_count) == (names, 3)


def test_a_grey_image_needs_no_options_and_can_be_recorded(tmp_path):
    image = np.random.default_rng(0).integers(0, 2**20, (576, 768)).astype("<u4")
    image.tofile(path := tmp_path / "GrayImage_frame_0_1.raw")
    assert np.array_equal(first(record(path, tmp_path / "a.mcap").path).counts, image)
    image[:-1].tofile(path)
    with pytest.raises(ads6311.InputError, match="cut short"):
        first(path)
