import numpy as np
import pytest

from ads6311_core.errors import InputError, SettingsError
from ads6311_drivers.decode.scan import plan_readout
from ads6311_drivers.settings.lines import LaserLines
from ads6311_drivers.settings.model import Roi, Settings

# Upwards from the bottom and slanted, with the last channel below the first.
TOPS = [[(540 - 18 * channel) % 576 + segment // 2 for segment in range(16)] for channel in range(32)]
LINES = LaserLines(top_spad_rows=TOPS)


def memory_words(tops=TOPS):
    """As the chip's manual lays a zone out: 13 header words, then slot by slot the segments."""
    return [
        word
        for line in tops
        for word in [0] * 13
        + [segment << 10 | min(top + 3 * slot, 576) for slot in range(6) for segment, top in enumerate(line)]
    ]


def write(path, words):
    path.write_text("".join(f"{word:04x}\n" for word in words))
    return path


def test_lines_come_from_a_roi_memory_file_and_from_settings(tmp_path):
    assert LaserLines.load(write(tmp_path / "roi.txt", memory_words())) == LINES
    assert LaserLines.read_by(Settings(roi=LINES.roi())) == LINES
    assert LaserLines.read_by(Settings(roi=Roi(bands=3))) == LaserLines.level()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda words: words[:-109], "has 3379 words"),
        (lambda words: [*words[:-20], words[-20] - 1, *words[-19:]], "zone 31 are not adjacent in segment 12"),
        (lambda words: [*words[:13], words[14], words[13], *words[15:]], "Zone 0 does not read its segments in turn"),
        (lambda words: memory_words([[576] * 16] * 32), "Every slot is off"),
    ],
)
def test_a_file_that_holds_no_lines_is_refused(tmp_path, change, message):
    with pytest.raises(InputError, match=rf"roi\.txt.*{message}"):
        LaserLines.load(write(tmp_path / "roi.txt", change(memory_words())))


def test_part_of_the_array_gives_no_lines():
    with pytest.raises(SettingsError, match="all 32 laser lines"):
        LaserLines.read_by(Settings(roi=LINES.roi(Roi(bands=4))))


@pytest.mark.parametrize("crop", [Roi(), Roi(first_band=3, bands=2, segments=5), Roi(bands=1, row_offset=2)])
def test_level_lines_leave_a_rectangle_as_it_is(crop):
    assert LaserLines.level().roi(crop) == crop


def test_a_crop_fires_only_the_channels_that_cross_it():
    roi = LINES.roi(Roi(first_band=10, bands=2, first_segment=8, segments=4))
    # SPAD rows 180 to 215 lie under the lines that start at 198, 180 and 162, each 4 or 5 rows lower here.
    assert (roi.first_band, roi.bands, roi.rows, roi.cols) == (19, 3, slice(60, 72), slice(128, 192))
    channel = plan_readout(Settings(roi=roi)).channel
    assert channel[59:73, 8].tolist() == [-1, 21, *[20] * 6, *[19] * 5, -1]
    assert (channel[:, 7] == -1).all()


def test_a_roll_of_a_2d_scan_reads_the_middle_of_its_stretch():
    settings = LINES.follow(Settings(scan="2d", segments_per_roll=6))
    assert [slots[0] for slots in settings.row_table[5]] == [451, 454, 456]
    assert plan_readout(settings).spad_rows[152].tolist() == [457] * 12 + [456] * 4


def test_where_lines_overlap_the_reading_nearer_the_middle_of_its_line_is_kept():
    overlapping = Roi(first_band=4, bands=2, slot_rows=[range(60, 78, 3), range(66, 84, 3)])
    assert plan_readout(Settings(roi=overlapping)).channel[20:28, 0].tolist() == [4, 4, 4, 4, 5, 5, 5, 5]
    assert np.count_nonzero(plan_readout(Settings(roi=overlapping)).channel >= 0) == 8 * 16
