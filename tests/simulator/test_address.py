import pytest

from ads6311_core.errors import InputError
from ads6311_sim.address import Address, Trouble, parse


def test_an_address_names_scene_unit_mode_and_defects():
    address = parse("sim://child?unit=3&mode=grey&defect=smudge,weak-laser@1.5&defect=defocus")
    assert address == Address("child", 3, "grey", (Trouble("smudge"), Trouble("weak-laser", 1.5), Trouble("defocus")))
    module = address.build(threads=1)
    assert module.serial == "SIM-0003"
    assert module.unit.halo.focused < 1 and module.unit.laser_power == 1


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("sim://child?defect=smuge", "'smuge'.*smudge, dirty-window"),
        ("sim://child?defect=", "unknown defect"),
        ("sim://child?defect=smudge@soon", "seconds"),
        ("sim://child?defects=smudge", "unknown option 'defects'"),
        ("sim://child?mode=echo&mode=grey", "twice"),
        ("sim://child?unit=1.5", "whole number"),
        ("sim://child?model=kid", "model 'kid'.*kit"),
        ("sim://child?temperature_c=warm", "Give a number"),
        ("sim://child?temperature_c=300", "-40 to 105"),
        ("sim://child?lines=", "lines=level"),
        ("sim://child?lines=missing.txt", "missing.txt"),
        ("sim://place-x", "place-17"),
    ],
)
def test_a_mistake_in_an_address_is_named(address, words):
    with pytest.raises(InputError, match=words):
        parse(address).build()
