import numpy as np
import pytest

from ads6311_sim import Unit
from ads6311_sim.scene.lens import spad_rays


@pytest.mark.parametrize("seed", range(4))
def test_each_ray_projects_onto_its_spad_by_the_opencv_model(seed):
    lens = Unit.draw(seed).lens
    forward, left, up = np.moveaxis(spad_rays(lens).astype(float), 2, 0)
    x, y = -left / forward, -up / forward
    r2 = x * x + y * y
    radial = 1 + lens.k1 * r2 + lens.k2 * r2**2 + lens.k3 * r2**3
    col = lens.cx + lens.fx * (x * radial + 2 * lens.p1 * x * y + lens.p2 * (r2 + 2 * x * x))
    row = lens.cy + lens.fy * (y * radial + lens.p1 * (r2 + 2 * y * y) + 2 * lens.p2 * x * y)
    assert np.abs(col - (np.arange(768) - 1) / 3).max() < 0.005
    assert np.abs(row - (np.arange(576)[:, None] - 1) / 3).max() < 0.005
