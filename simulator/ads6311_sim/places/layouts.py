"""The kinds of random place. Each leaves the origin free for the sensor."""

from collections.abc import Callable

from ads6311_sim.objects import Plane, Tree
from ads6311_sim.places import fittings
from ads6311_sim.places.site import Site, along
from ads6311_sim.scene.world import Material

_BEHIND_M = -3.0  # where walls and rails begin, so that a sensor that is turned does not see their ends


def _sides(site: Site, width_m: float) -> tuple[float, float]:
    """The y of the right and the left side of a way, which the sensor need not be in the middle of."""
    left_m = site.between(max(0.5, 0.2 * width_m), min(width_m - 0.5, 0.8 * width_m))
    return left_m - width_m, left_m


def _building(site: Site, length_m: float, right_m: float, left_m: float, height_m: float) -> None:
    site.headroom_m, paint = height_m, site.matt(0.2)
    site.add(Plane(name="floor", material=site.matt(0.08, 0.6)))
    site.add(Plane(name="ceiling", position_m=(0, 0, height_m), material=site.matt(0.3)))
    for y in (right_m, left_m):
        fittings.wall(site, (_BEHIND_M, y), (length_m, y), height_m, paint)
    fittings.wall(site, (length_m, right_m), (length_m, left_m), height_m, site.matt())


def _ground(site: Site) -> None:
    site.add(Plane(name="ground", material=site.matt(0.07, 0.4)))


def corridor(site: Site) -> None:
    length_m, (right_m, left_m) = site.ratio(6, 50), _sides(site, site.between(1.4, 4))
    _building(site, length_m, right_m, left_m, site.between(2.3, 3.5))
    for x, _ in along((2, 0), (length_m - 1, 0), site.between(3, 7)):
        if site.chance(0.5):
            site.box("door", (x, site.pick(right_m, left_m), 0), (0.9, 0.2, 2.05), site.matt(0.05))
    if site.chance(0.3):
        fittings.doorway(site, site.between(2, min(length_m - 1, 12)), right_m, left_m)
    fittings.clutter(site, site.count(0, 4), min(length_m - 0.5, 14), right_m + 0.3, left_m - 0.3)


def aisle(site: Site) -> None:
    length_m, (right_m, left_m) = site.ratio(10, 45), _sides(site, site.between(1.6, 4.5))
    _building(site, length_m + 3, right_m - site.between(1.3, 5), left_m + site.between(1.3, 5), site.between(4, 10))
    for face_m in (right_m, left_m):
        fittings.rack(site, site.between(_BEHIND_M, 4), length_m, face_m)
    fittings.clutter(site, site.count(0, 4), min(length_m, 14), right_m + 0.3, left_m - 0.3)


def hall(site: Site) -> None:
    length_m, (right_m, left_m) = site.ratio(5, 40), _sides(site, site.ratio(4, 25))
    _building(site, length_m, right_m, left_m, site.between(2.5, 8))
    for _ in range(site.count(0, 4)):
        site.box("pillar", (*site.spot(length_m, right_m, left_m), 0), (0.4, 0.4, site.headroom_m), site.matt(0.2))
    if site.chance(0.4):
        y = site.pick(right_m, left_m) * site.between(0.6, 0.9)
        site.pick(fittings.guard_rail, fittings.fence)(site, (1, y), (min(length_m, 15), y))
    fittings.clutter(site, site.count(1, 8), min(length_m - 0.5, 15), right_m + 0.4, left_m - 0.4)


def doorway(site: Site) -> None:
    door_m, (right_m, left_m) = site.ratio(1.2, 7), _sides(site, site.between(3, 12))
    length_m = door_m + site.ratio(2, 20)
    _building(site, length_m, right_m, left_m, site.between(2.4, 5))
    fittings.doorway(site, door_m, right_m, left_m)
    fittings.clutter(site, site.count(1, 6), min(length_m - 0.5, 14), max(right_m + 0.4, -3), min(left_m - 0.4, 3))


def garage(site: Site) -> None:
    length_m, (right_m, left_m) = site.ratio(12, 40), _sides(site, site.between(4.5, 7))
    _building(site, length_m, right_m - 5, left_m + 5, site.between(2.2, 3))
    for y, yaw_deg in ((right_m, -90), (left_m, 90)):
        for bay, (x, _) in enumerate(along((0, y), (length_m - 1.5, y), 2.6)):
            if bay % 4 == 3:
                site.box("pillar", (x, y, 0), (0.4, 0.4, site.headroom_m), site.matt(0.3))
            elif site.chance(0.6):
                fittings.car(site, (x, y), yaw_deg + site.between(-4, 4))
    if site.chance(0.3):
        fittings.barrier(site, site.between(2, 10), right_m, left_m)
    fittings.clutter(site, site.count(0, 3), 11, right_m, left_m)


def yard(site: Site) -> None:
    _ground(site)
    for _ in range(site.count(0, 3)):
        size_m = site.between(2.4, 12), site.between(2.4, 15), site.between(2.5, 8)
        foot_m = site.between(5, 30) + size_m[0] / 2, site.between(-15, 15), 0
        site.box("building", foot_m, size_m, site.matt(0.15), site.between(-20, 20))
    if site.chance(0.6):
        fittings.fence(site, (site.between(2, 9), -site.between(1, 8)), (site.between(2, 9), site.between(1, 8)))
    elif site.chance(0.5):
        fittings.barrier(site, site.between(2, 10), -site.between(1, 3), site.between(1, 3))
    if site.chance(0.4):
        fittings.lorry(site, (site.between(3, 15), site.between(-6, 6)))
    if site.chance(0.5):
        fittings.car(site, (site.between(5.5, 14), site.between(-6, 6)), site.between(-180, 180))
    fittings.clutter(site, site.count(1, 8), 18, -8, 8)


def road(site: Site) -> None:
    _ground(site)
    right_m, left_m = _sides(site, site.between(3.5, 10))
    for y, outwards in ((right_m, -1), (left_m, 1)):
        site.beam("marking", (_BEHIND_M, 0.9 * y), (60, 0.9 * y), 0, (0.12, 0.002), Material(0.6, site.ratio(2, 20)))
        if site.chance(0.6):
            fittings.guard_rail(site, (site.between(_BEHIND_M, 4), y), (site.between(12, 60), y))
        elif site.chance(0.5):
            fittings.fence(site, (site.between(_BEHIND_M, 4), y), (site.between(10, 25), y))
        for _ in range(site.count(0, 3)):
            foot_m = site.between(4, 30), y + outwards * site.between(2, 7), 0
            site.add(Tree(position_m=foot_m, height_m=site.between(3, 9)))
        if site.chance(0.5):
            fittings.sign(site, (site.ratio(3, 25), y + outwards * 0.5))
    ahead = site.ratio(2.5, 25), site.between(right_m + 1, left_m - 1)
    if site.chance(0.5):
        fittings.car(site, ahead, site.between(-10, 10))
    elif site.chance(0.4):
        fittings.lorry(site, ahead)
    fittings.clutter(site, site.count(0, 4), 18, right_m, left_m)


Layout = Callable[[Site], None]
INDOORS: dict[str, Layout] = {layout.__name__: layout for layout in (corridor, aisle, hall, doorway, garage)}
OUTDOORS: dict[str, Layout] = {layout.__name__: layout for layout in (yard, road)}
