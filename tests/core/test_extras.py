import json

import pytest

from ads6311 import InputError
from ads6311_core.extras import require


def test_an_installed_module_is_returned():
    assert require("json", "station") is json


def test_a_missing_module_names_its_extra():
    with pytest.raises(InputError, match=r"no_such_module.*pip install '\.\[station\]'"):
        require("no_such_module", "station")
