"""Random places, such as a robot or a vehicle meets. `sim://place-17` is `draw_place(17)`."""

from dataclasses import dataclass, fields
from numbers import Integral

from ads6311_core.errors import InputError
from ads6311_sim.objects import Mount, compose
from ads6311_sim.places.layouts import INDOORS, OUTDOORS
from ads6311_sim.places.site import Site
from ads6311_sim.scene.world import Scene

LAYOUTS = INDOORS | OUTDOORS


@dataclass(frozen=True, kw_only=True)
class Place(Scene):
    """A scene that was drawn."""

    kind: str
    """A key of `LAYOUTS`."""
    temperature_c: float | None
    """Of a module that is made there. None is the bench's."""


def draw_place(seed: int) -> Place:
    """The place with that number. The sensor is above the origin, and the way ahead is roughly along x."""
    if not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"There is no random place {seed!r}. Use a whole number from 0 on.")
    site = Site(seed)
    kind = site.pick(*LAYOUTS)
    outdoors, height_m = kind in OUTDOORS, site.ratio(0.15, 3.0)
    LAYOUTS[kind](site)
    height_m = min(height_m, site.headroom_m - 0.3)
    mount = Mount(
        position_m=(0.0, 0.0, height_m),
        yaw_deg=site.between(-40, 40) if site.chance(0.3) else site.between(-5, 5),
        pitch_deg=site.between(-3, 3 + 8 * height_m),  # a high sensor looks down
        roll_deg=site.between(-2, 2),
    )
    sunlight_lux, visibility_m, sun_deg = site.ratio(20, 2000), None, None
    if site.chance(0.2 if outdoors else 0.05):  # indoors it is dust or steam
        visibility_m = site.ratio(20, 500)
    if outdoors and not visibility_m and site.chance(0.35):
        sunlight_lux, sun_deg = site.ratio(20_000, 100_000), (site.between(-120, 120), site.between(5, 60))
    elif outdoors:  # from night to bright cloud
        sunlight_lux = site.ratio(10, 20_000)
    coldest_c, hottest_c = (-20, 65) if outdoors else (0, 55)
    temperature_c = round(site.between(coldest_c, hottest_c), 1) if site.chance(0.4) else None
    scene = compose(site.things, sunlight_lux=sunlight_lux, sensor=mount, visibility_m=visibility_m, sun_deg=sun_deg)
    values = {field.name: getattr(scene, field.name) for field in fields(scene)}
    return Place(**values, kind=kind, temperature_c=temperature_c)
