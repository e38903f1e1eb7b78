import pytest

from ads6311_drivers.settings.model import Settings
from ads6311_drivers.spec import timing


@pytest.mark.parametrize(
    ("values", "packet_bytes", "image_bytes", "readouts_us"),
    [
        ({}, 720, 5_898_240, (653, 469)),
        ({"echoes": 5}, 1188, 9_732_096, (896, 768)),
        ({"mode": "histogram"}, 4032, 49_545_216, (3648, 3648)),
        ({"mode": "grey"}, 48, 5_308_416, (1920, 1920)),
    ],
)
def test_full_frame_sizes_and_read_out_times_are_the_known_ones(values, packet_bytes, image_bytes, readouts_us):
    for lane_mbps, expected_us in zip((1000, 1500), readouts_us, strict=True):
        settings = Settings(lane_mbps=lane_mbps, **values)
        wire = settings.wire
        assert (wire.packet_bytes, wire.payload_bytes * wire.rolls) == (packet_bytes, image_bytes)
        assert round(timing.readout_us(wire, 330, lane_mbps, settings.packet_delay_us)) == expected_us


@pytest.mark.parametrize("xclk_mhz", [24, 25])
def test_every_divider_gives_its_clock(xclk_mhz):
    assert timing.PLL0[xclk_mhz].output_mhz(xclk_mhz) == 250
    for nominal, pll in timing.PLL1[xclk_mhz].items():
        assert pll.output_mhz(xclk_mhz) == pytest.approx(nominal, rel=0.011)
    for nominal, (ns, ms, ps) in timing.MIPI_PLL[xclk_mhz].items():
        assert xclk_mhz * ns / (ms * ps) == pytest.approx(nominal, rel=0.01)
