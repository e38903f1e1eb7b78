import re
from pathlib import Path

import pytest

from ads6311.bringup import save_script
from ads6311_core.errors import InputError
from ads6311_drivers.rig import Rig
from ads6311_drivers.settings.model import Settings
from ads6311_sim import VirtualModule

DOCS = Path(__file__).parents[3] / "docs"


def examples(page, language):
    found = re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("host", ["usb-pc", "embedded-linux", "vendor-kit", "frame-grabber"])
def test_a_hosts_example_rigs_load_once_the_limits_are_filled_in(host, tmp_path):
    limits, path = VirtualModule().limits, tmp_path / "rig.toml"
    save_script(Settings(mode="histogram"), tmp_path / "reg_config.txt")
    for example in examples(f"hosts/{host}.md", "toml"):
        path.write_text(re.sub(r"(\w+) = \.\.\.", lambda blank: f"{blank[1]} = {limits[blank[1]]}", example))
        rig = Rig.load(path)
        if rig.listen_only:
            assert rig.settings.mode == "histogram"
            continue
        assert rig.limits
        assert len(rig.control.paths) == (1 if rig.control.kind == "vendor-ioctl" else 2)  # the chip has its own bus
        path.write_text(example)
        with pytest.raises(InputError):
            Rig.load(path)


def test_the_python_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for example in examples("bring-up.md", "python"):
        exec(example, {})
    assert re.fullmatch(r"[0-9.]+ C\n", capsys.readouterr().out)
