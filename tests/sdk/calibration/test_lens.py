import numpy as np
import pytest

from ads6311.calibration import Lens
from ads6311_core.errors import InputError

PUBLISHED = [
    Lens(fx=118.65, fy=118.80, cx=130.68, cy=100.36, k1=-0.2579, k2=0.0532),
    Lens(fx=122.39, fy=122.75, cx=128.41, cy=95.60, k1=-0.2317, k2=0.0805, k3=-0.0102),
]
TILTED = PUBLISHED[0].model_copy(update={"p1": 0.002, "p2": -0.001})
FOLDING = Lens(fx=120, fy=120, cx=128, cy=96, k1=-0.2)  # no ray at all lands beyond 103 pixels from the centre
TEXT = "# from the maker\nfx = 120\nfy = 120.0\ncx = 128\ncy = 96\nk1 = -0.2\n"


def pixel_error(lens):
    """OpenCV's projection of each ray, less the pixel that it came from."""
    forward, left, up = np.moveaxis(lens.rays().astype(float), -1, 0)
    x, y = -left / forward, -up / forward
    r2 = x * x + y * y
    radial = 1 + lens.k1 * r2 + lens.k2 * r2**2 + lens.k3 * r2**3
    col = lens.fx * (x * radial + 2 * lens.p1 * x * y + lens.p2 * (r2 + 2 * x * x)) + lens.cx
    row = lens.fy * (y * radial + lens.p1 * (r2 + 2 * y * y) + 2 * lens.p2 * x * y) + lens.cy
    return np.hypot(*(np.array([row, col]) - np.mgrid[:192, :256]))


@pytest.mark.parametrize("lens", [*PUBLISHED, TILTED])
def test_rays_project_back_onto_their_pixels(lens):
    assert pixel_error(lens).max() < 0.01


@pytest.mark.parametrize("lens", [*PUBLISHED, FOLDING])
def test_rays_fan_out_smoothly_into_every_corner(lens):
    rays = lens.rays()
    np.testing.assert_allclose(np.linalg.norm(rays, axis=-1), 1, rtol=1e-6)
    assert (rays[..., 0] > 0).all()
    assert (np.diff(rays[..., 1], axis=1) < 0).all()  # y is left
    assert (np.diff(rays[..., 2], axis=0) < 0).all()  # z is up
    assert np.linalg.norm(np.diff(rays, axis=1), axis=-1).max() < np.radians(1)


def test_a_folding_polynomial_is_followed_where_it_holds():
    assert pixel_error(FOLDING)[36:156, 68:188].max() < 0.01


@pytest.mark.parametrize("data", [TEXT.encode(), TEXT.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_lens_file_loads_as_editors_save_it(tmp_path, data):
    (tmp_path / "lens.toml").write_bytes(data)
    assert Lens.load(tmp_path / "lens.toml") == FOLDING


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT + "k4 = 1", "k4: Extra"),
        (TEXT + "k2 = nan", "k2: .*finite"),
        (TEXT + "k2 = true", "k2: .*number"),
        (TEXT + "k2 = 0,05", "line 7"),
        (TEXT.replace("fx = 120", "fx = -1"), "fx: .*greater than 0"),
        (TEXT.replace("fx = 120", "fx = 3.6"), "must be in pixels"),
        (TEXT.replace("cx = 128", "cx = 384"), "centre lies off"),
        ("", "fx: Field required"),
        pytest.param("#" * 1_000_001, "over 1 MB", id="big"),
    ],
)
def test_a_bad_lens_file_names_its_fault(tmp_path, text, message):
    (tmp_path / "lens.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Lens.load(tmp_path / "lens.toml")
