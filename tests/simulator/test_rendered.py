import numpy as np
import pytest

from ads6311_core.errors import InputError
from ads6311_drivers.settings.model import Roi
from ads6311_sim import VirtualModule
from ads6311_sim.address import parse
from ads6311_sim.rendered import Rendered
from ads6311_sim.scene.lens import Lens, spad_rays

FLAT = np.full((192, 256), 5.0)


def test_a_reflector_in_the_arrays_casts_a_ghost_and_piles_up(take, tmp_path):
    range_m, reflectance, label = FLAT + 3, FLAT / 10, np.full(FLAT.shape, -1)
    range_m[85:110, 115:140], reflectance[85:110, 115:140], label[85:110, 115:140] = 3, 300, 0
    np.savez(tmp_path / "render.npz", range_m=range_m, reflectance=reflectance, label=label, names=["sign"])
    module = parse(f"sim://{tmp_path}/render.npz").build()
    frame, truth = take(module, roi=Roi(first_band=16, bands=1), mode="histogram", bins=128), module.truth()
    assert truth.names == ("sign", "surface") and np.array_equal(truth.mask("sign"), truth.sheeting)
    assert truth.range_m == pytest.approx(range_m)
    sign, beside = frame.histograms[98, 128], frame.histograms[98, 150]
    assert beside[35:55].sum() > 3 * beside[80:100].sum() > 0
    assert sign.sum() < 0.05 * truth.direct_counts[98, 128] and sign.argmax() < beside.argmax()


def test_a_pinhole_cameras_depth_image_is_seen_through_the_lens():
    down, across = np.indices((300, 400))
    depth = np.where((down < 150) & (across < 100), 2.0, 4.0)
    view, rays = Rendered(depth, 0.5, fov_deg=90, axial=True).view(Lens()), spad_rays(Lens())
    x, left, up = rays[..., 0], rays[..., 1] / rays[..., 0], rays[..., 2] / rays[..., 0]
    expected = np.where((abs(left) < 1) & (abs(up) < 0.75), np.where((up > 0) & (left > 0.5), 2, 4) / x, np.nan)
    assert (~np.isclose(view.range_m, expected, equal_nan=True)).sum() < 10
    assert not view.flux[np.isnan(view.range_m)].any()


def test_nan_infinity_and_zero_mean_nothing_there():
    range_m = FLAT.copy()
    range_m[0, :3] = np.nan, np.inf, 0
    assert VirtualModule(Rendered(range_m, range_m / 10)).truth().label[0, :4].tolist() == [-1, -1, -1, 0]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"range_m": FLAT.T}, "fov_deg"),
        ({"range_m": np.broadcast_to(1.0, (9000, 9000)), "fov_deg": 90}, "at most"),
        ({"range_m": -FLAT}, "-5.0 at row 0, column 0"),
        ({"reflectance": FLAT * np.nan}, "reflectance is nan"),
        ({"reflectance": FLAT[:5]}, r"shape \(5, 256\)"),
        ({"label": FLAT.astype(int), "names": ["a"]}, "label is 5"),
        ({"people": ["child"]}, "child"),
        ({"sunlight_lux": -1}, "sunlight_lux"),
    ],
)
def test_arrays_that_cannot_be_a_scene_are_refused(arguments, words):
    with pytest.raises(InputError, match=words):
        Rendered(**{"range_m": FLAT, "reflectance": 0.5, **arguments})
