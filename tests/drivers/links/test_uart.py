import time
from contextlib import closing

import pytest

from ads6311_drivers.links import FaultLine, ImuLine, LogLine, NoAnswerError, UnpluggedError, uart
from ads6311_drivers.links.lines import BYTE_NS, MAX_LINE_BYTES, LineReader, parse_line, report
from ads6311_drivers.links.registry import open_control, open_uart
from ads6311_drivers.spec.mcu_registers import Errors, Register

IMU = report("$IMU,1500,0.12,-0.30,9.81,-1.00,2.50,0.00")


def test_worked_example_of_a_fault_line():
    assert report("$ERR,0002") == "$ERR,0002,4F"
    assert parse_line("$ERR,0002,4F", 7) == FaultLine(7, Errors.LASER_DRIVER)


@pytest.mark.parametrize("text", ["$ERR,0002,4E", "$ERR,0003,4F", "$ERR,0002", IMU.replace("9.81", "8.81"), IMU[:-9]])
def test_a_damaged_report_is_only_text(text):
    assert parse_line(text, 0) == LogLine(0, text)


@pytest.mark.parametrize("step", [1, 7, 1000])
def test_reports_are_found_amid_log_text_however_the_bytes_are_cut(step):
    data = b"pvdd \xff\xfe on\r\n\rno line end" + IMU.encode() + b"\r\n\r\n\r$ERR,0002,4F\n\r"
    reader = LineReader()
    for start in range(0, len(data), step):
        reader.feed(data[start : start + step], min(start + step, len(data)) * BYTE_NS)
    log, imu, fault = reader.lines
    assert log == LogLine(0, "pvdd \ufffd\ufffd on") and fault.errors == 2
    assert imu == ImuLine(12 * BYTE_NS, 1500, (0.12, -0.3, 9.81), (-1.0, 2.5, 0.0))


def test_a_line_that_never_ends_does_not_grow():
    reader = LineReader()
    for data in [b"x" * 1000] * 50 + [b"\n"]:
        reader.feed(data, 0)
    assert len(reader.lines[0].text) == MAX_LINE_BYTES


def test_imu_and_fault_reports_come_through_the_port_until_it_is_unplugged(connect):
    far = connect("serial")
    module, kinds = far.module, set()
    with closing(open_uart(far.config, module.clock)) as link:
        module.control.write_mcu(Register.ERROR_MASK, 0)
        module.control.write_mcu(Register.IMU_ENABLE, 1)
        module.inject("laser-fault")
        module.clock.sleep(0.1)
        while not {ImuLine, FaultLine} <= kinds:
            kinds.add(type(link.read(30) or pytest.fail("A report is missing.")))
        module.inject("unplug", link="uart")
        deadline_s = time.monotonic() + 30
        with pytest.raises(UnpluggedError):
            while time.monotonic() < deadline_s:
                link.read(1)


def test_a_shell_that_does_not_answer_is_reported(connect, monkeypatch):
    monkeypatch.setattr(uart, "ANSWER_TIMEOUT_S", 0.05)
    far = connect("uart")
    far.module.inject("mcu-reset")
    with closing(open_control(far.config)) as link, pytest.raises(NoAnswerError, match="TX and RX"):
        link.read_mcu(Register.MCU_TYPE)
