import numpy as np
import pytest

from ads6311_drivers.settings.model import Roi, Settings
from ads6311_drivers.settings.program import compile_program
from ads6311_drivers.spec import registers as reg


def compiled(**values):
    program = compile_program(Settings(**values))
    return dict(program.system + program.output), np.frombuffer(program.roi, "<u2")


def test_worked_example_zone():
    _, words = compiled(exposure=200, idle_us=20, pulse_width_ns=5.3, laser_outputs=3, matched_filter=range(1, 17))
    assert words[:6].tolist() == [0x00C8, 0x0002, 0x0149, 0x0024, 0x000E, 0x0201]
    zone, slot, segment = 16, 4, 9  # SPAD row 18 * 16 + 3 * 4 = 300
    assert words[zone * 109 + 13 + slot * 16 + segment] == 0x252C
    assert (reg.COORDINATE_SEGMENT.read([0x252C]), reg.COORDINATE_ROW.read([0x252C])) == (9, 300)


@pytest.mark.parametrize(
    ("values", "sys_ctrl", "h_roll_num", "word_count", "lines", "roi_words"),
    [
        ({"mode": "histogram"}, 0x44, 0xF0, 4032, 192, 3488),
        # The script has five rolls of four segments, more than cover the array, so it takes two cases here.
        ({"scan": "2d", "segments_per_roll": 4, "trigger_input": True}, 0x6A, 0x33, 720, 32, 1376 - 6 * 32),
        (
            {"scan": "2d", "segments_per_roll": 3, "roi": Roi(segments=15), "trigger_input": True},
            0x6A,
            0x24,
            720,
            24,
            1376,
        ),
    ],
)
def test_worked_example_scripts(values, sys_ctrl, h_roll_num, word_count, lines, roi_words):
    memory, words = compiled(sync="slave", **values)
    assert (memory[0x0004], memory[0x000D], memory[0x000E], memory[0x0017]) == (sys_ctrl, 31, h_roll_num, 167)
    assert [memory[address] + 256 * memory[address + 1] for address in (0x0118, 0x011A)] == [word_count] * 2
    assert [memory[address] + 256 * memory[address + 1] for address in (0x0128, 0x012A)] == [lines] * 2
    assert len(words) == roi_words <= reg.ROI_MAX_WORDS


def test_writes_follow_the_bring_up_order():
    program = compile_program(Settings())
    system, output = [address for address, _ in program.system], [address for address, _ in program.output]
    assert system[:10] == [0x63, 0x6A, 0x6B, 0x69, 0x6E, 0x6F, 0x05, 0x06, 0x79, 0x6D]
    assert max(system) < 0x0100
    assert (0x000A, 0) in program.system
    assert output[:4] == [0x74, 0x75, 0x77, 0x1B]
    assert min(output[4:-1]) >= 0x0100
    assert program.output[-1] == (0x000A, 1)
    assert 0x0007 not in system + output


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, {0x6A: 0x32, 0x6B: 250, 0x6E: 0x20, 0x6F: 55, 0x05: 0x49, 0x06: 1, 0x79: 0xF0, 0x5A: 0x16, 0x1B: 2}),
        ({}, {0x04: 0x43, 0x15: 3, 0x1F: 0x06, 0x20: 0x04, 0x55: 0xFF, 0x56: 0x84, 0x75: 84, 0x77: 0x41}),
        ({"system_clock_mhz": 250}, {0x6E: 0x31, 0x6F: 0x7D, 0x05: 0xF9, 0x06: 0, 0x79: 0xCE, 0x5A: 0x1E, 0x1B: 1}),
        ({"system_clock_mhz": 200, "xclk_mhz": 25}, {0x6A: 0x22, 0x6B: 160, 0x6E: 0x21, 0x6F: 64, 0x79: 0xCB}),
        ({"echoes": 5, "lane_mbps": 800}, {0x1F: 0x16, 0x20: 0x08, 0x75: 200, 0x77: 0x62, 0x1B: 5}),
        ({"first_bin": 10, "bins": 90, "wide_bins": True}, {0x15: 0, 0x16: 5, 0x17: 24}),
        ({"csi_frame": "image", "info_packet": "line"}, {0x04: 0xC3, 0x1C: 1, 0x128: 0x20, 0x129: 0x10}),
        ({"mode": "grey", "csi_frame": "image", "roi": Roi(bands=2, segments=1)}, {0x04: 0xC7, 0x0E: 0, 0x128: 216}),
    ],
)
def test_registers_get_their_documented_values(values, expected):
    memory, _ = compiled(**values)
    assert {address: memory[address] for address in expected} == expected


def test_slots_off_the_array_are_switched_off():
    _, words = compiled(roi=Roi(bands=1, first_segment=2, segments=1, row_offset=-2))
    assert (words[13:] - 2 * 1024).tolist() == [576, 576, 0, 3, 6, 9]


def test_the_default_matched_filter_is_as_wide_as_the_pulse():
    _, words = compiled(system_clock_mhz=250, pulse_width_ns=4)
    assert [tap.read(words) for tap in reg.MF_KN[5:10:2]] == [32, 64, 32]
