import os
import subprocess
import sys

KERNEL = """
from ads6311_core.jit.kernels import kernel
from ads6311_made_up.deep import middle

@kernel
def answer():
    return middle.VALUE
"""


def test_a_cached_kernel_follows_a_constant_two_imports_and_a_folder_away(tmp_path):
    package = tmp_path / "ads6311_made_up"
    for folder in ("deep", "top"):
        (package / folder).mkdir(parents=True)
    (package / "top/answer.py").write_text(KERNEL)
    (package / "deep/middle.py").write_text("from ads6311_made_up.bottom import VALUE")
    command = [sys.executable, "-B", "-c", "from ads6311_made_up.top.answer import answer; print(answer())"]
    for value in (1, 22):
        (package / "bottom.py").write_text(f"VALUE = {value}")
        assert int(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(tmp_path)})) == value
