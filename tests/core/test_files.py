import os

import pytest

from ads6311_core.errors import InputError
from ads6311_core.files import read_toml

TEXT = '# 70 °C\nserial = "A1"\n[limits]\npvdd_v = 20\n'


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_line_ends_and_a_byte_order_mark_change_nothing(tmp_path, encoding, newline):
    (tmp_path / "a").write_text(TEXT, encoding, newline=newline)
    assert read_toml(tmp_path / "a", "rig file", "") == {"serial": "A1", "limits": {"pvdd_v": 20}}


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause(tmp_path, encoding):
    (tmp_path / "a").write_text(TEXT, encoding)
    with pytest.raises(InputError, match="Save the rig file as UTF-8"):
        read_toml(tmp_path / "a", "rig file", "")


@pytest.mark.skipif(os.name != "posix", reason="needs a FIFO")
def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a")
    with pytest.raises(InputError, match="not a file"):
        read_toml(tmp_path / "a", "rig file", "")
