import pytest

from ads6311_drivers.spec import registers as reg

FIELDS = [field for field in vars(reg).values() if isinstance(field, reg.Field)]


def test_a_wide_field_runs_on_low_byte_first_beside_its_neighbour():
    assert reg.pack({reg.SYSCLK1M_DIV: 329, reg.XCLK1M_DIV: 3}) == {0x0005: 0x49, 0x0006: 0x0D}


def test_every_field_reads_back_what_was_packed():
    for field in [*FIELDS, *reg.MF_KN]:
        for value in (0, 1, field.maximum):
            assert field.read(reg.pack({field: value})) == value


def test_no_two_register_fields_share_a_bit():
    taken = dict.fromkeys(reg.UNEXPLAINED_SYSTEM | reg.UNEXPLAINED_CSI, 0xFF)
    for field in (field for field in FIELDS if field.cell_bits == 8):
        for address, bits in reg.pack({field: field.maximum}).items():
            assert not taken.get(address, 0) & bits, field
            taken[address] = taken.get(address, 0) | bits


def test_a_value_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match="does not fit"):
        reg.pack({reg.V_ROLL_NUM: 32})
