import pytest

from ads6311.calibration.capture import Recipe
from ads6311.station import StationRecipe
from ads6311.station.recipe import SIMULATED_RECIPE, Verify
from ads6311_core.errors import InputError

TEXT = SIMULATED_RECIPE.read_text()


def test_the_printed_recipe_is_the_default_one_even_as_windows_saves_it(command, tmp_path):
    status, out, _ = command("recipe")
    (path := tmp_path / "mine.toml").write_text(out, "utf-8-sig", newline="\r\n")
    recipe = StationRecipe.load(path)
    assert (status, recipe, recipe.capture, recipe.verify) == (0, StationRecipe.simulated(), Recipe(), Verify())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_bad_pixels", "# max_bad_pixels", "limits.max_bad_pixels: Field required"),
        ('# firmware = "1.6.0"', 'firmware = "1.6"', 'such as "1.6.0"'),
        ("wall_m", "wall_mm", "capture.wall_mm"),
        ("wall_m = 3.0", "wall_m = 3,0", "line"),
        ("wall_m = 3.0", "wall_m = 3000", "capture.wall_m"),
        ("wall_m = 3.0", "wall_m = nan", "capture.wall_m"),
        ("retakes = 2", "retakes = true", "capture.retakes"),
        ("min_laser_strength = ", "min_laser_strength = 9", "must be under max_laser_strength"),
        ("backdrop_m = 5.5", "backdrop_m = 4", "at least 2 m more"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    assert old in TEXT
    (path := tmp_path / "recipe.toml").write_text(TEXT.replace(old, new))
    with pytest.raises(InputError, match=message):
        StationRecipe.load(path)
