import numpy as np
import pytest

import ads6311

LENS = ads6311.Lens(fx=118.65, fy=118.8, cx=130.5, cy=100.25, k1=-0.25, k2=0.05, p1=1e-5, p2=0, k3=-0.01)
OPENCV = """%YAML:1.0
---
calibration_time: "Sat Feb  7 11:26:32 2026"
image_width: 256
image_height: 192
camera_matrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 1.1865000000000001e+02, 0., 130.5, 0.,
       118.8, 100.25, 0., 0., 1. ]
distortion_coefficients: !!opencv-matrix
   rows: 5
   cols: 1
   dt: d
   data: [ -0.25, 0.05, 1e-05, 0., -0.01 ]
"""
ROS = """image_width: 256
image_height: 192
camera_name: lidar
camera_matrix:
  rows: 3
  cols: 3
  data: [118.65, 0, 130.5, 0, 118.8, 100.25, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.25, 0.05, 0.00001, 0, -0.01]
"""
TOPIC = """height: 192
width: 256
distortion_model: rational_polynomial
d: [-0.25, 0.05, 1.0e-05, 0, -0.01, 0, 0, 0]
k: [[118.65, 0, 130.5], [0, 118.8, 100.25], [0, 0, 1]]
---
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (path := tmp_path / "lens.yaml").write_text(text, encoding, newline="\r\n")
        return ads6311.Lens.load(path)

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("text", [OPENCV, ROS, TOPIC], ids=["opencv", "ros", "topic"])
def test_each_tools_file_gives_the_same_lens(load, text, encoding):
    assert load(text, encoding) == LENS


def test_a_lens_found_on_grey_images_is_scaled_to_pixels(load):
    lens = load("width: 768\nheight: 576\nK: [360, 0, 383.5, 0, 363, 287.5, 0, 0, 1]\nD: []")
    assert lens == ads6311.Lens(fx=120, fy=121, cx=127.5, cy=95.5)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("plumb_bob", "equidistant", "model is equidistant"),
        ("256", "640", "images of 640 x 192"),
        ("-0.01]", "-0.01, 0.2, 0, 0]", "any others 0"),
        ("118.65, 0", "118,65, 0", "camera_matrix is not"),
        ("distortion_coefficients", "other", "no distortion_coefficients"),
        ("130.5", "391.5", "centre lies off.*image_width"),
        ("130.5", ".nan", "no number"),
        ("lidar", "\n  " + "- " * 1000, "recursion"),
        ("lidar", "x" * 1_000_000, "limit"),
    ],
    ids=lambda value: value[:12],
)
def test_another_camera_or_model_is_refused(load, old, new, words):
    with pytest.raises(ads6311.InputError, match=words):
        load(ROS.replace(old, new))


def test_a_changed_file_is_a_lens_or_an_input_error(load):
    random, refused = np.random.default_rng(0), 0
    for _ in range(150):
        text = list(random.choice([OPENCV, ROS, TOPIC]))
        text[random.integers(len(text))] = random.choice([*'[]{}:,-*&!?"9e\n\t%', "", "\\U"])
        try:
            assert load("".join(text)).fx > 0
        except ads6311.InputError:
            refused += 1
    assert 30 < refused < 150
