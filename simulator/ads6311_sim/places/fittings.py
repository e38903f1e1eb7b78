"""What random places are furnished with."""

import itertools
import math

from ads6311_sim.objects import Ball, Car, Cone, Person, Pole, Sign
from ads6311_sim.places.site import Site, Spot, along
from ads6311_sim.scene.world import Material

_TAPE_M = 0.004  # how much thicker a thing is where it is taped


def person(site: Site, spot: Spot) -> None:
    """Half are in dark clothes, and one in five is a child."""
    clothes = site.matt(0.03, 0.12) if site.chance(0.5) else site.matt(0.12, 0.7)
    height_m = site.between(0.9, 1.4) if site.chance(0.2) else site.between(1.5, 1.95)
    vest, yaw_deg = site.chance(0.25), site.between(0, 180)
    site.add(Person(position_m=(*spot, 0), height_m=height_m, material=clothes, vest=vest, yaw_deg=yaw_deg))


def post(site: Site, spot: Spot) -> None:
    """A pole or a bollard, perhaps with a reflective band."""
    height_m, diameter_m, paint = site.between(0.7, 2.5), site.ratio(0.03, 0.25), site.matt(0.05, 0.6)
    site.add(Pole(name="post", position_m=(*spot, 0), height_m=height_m, diameter_m=diameter_m, material=paint))
    if site.chance(0.3):
        foot_m, wider_m = (*spot, height_m - 0.25), diameter_m + _TAPE_M
        site.add(Pole(name="band", position_m=foot_m, height_m=0.12, diameter_m=wider_m, material=site.sheeting()))


def cones(site: Site, spot: Spot) -> None:
    height_m, sleeve = site.between(0.45, 0.9), Material(0.7, site.ratio(100, 800))
    step_m, aside_m = site.between(1, 3), site.between(-0.3, 0.3)
    for index in range(site.count(1, 4)):
        foot_m = spot[0] + index * step_m, spot[1] + index * aside_m, 0
        site.add(Cone(position_m=foot_m, height_m=height_m, material=sleeve))


def sign(site: Site, spot: Spot) -> None:
    """Often with a person or a post before it or beside it, where its glare is worst."""
    width_m = site.ratio(0.2, 1.2)
    site.add(
        Sign(
            position_m=(*spot, 0),
            shape=site.pick("triangle", "square", "octagon", "circle"),
            width_m=width_m,
            height_m=min(site.between(0.7, 2.6), site.headroom_m - width_m / 2),
            yaw_deg=site.between(-45, 45),
            material=site.sheeting(),
        )
    )
    if spot[0] > 2.5 and site.chance(0.5):
        nearer = site.between(0.5, 1.0)
        site.pick(person, post)(site, (nearer * spot[0], nearer * spot[1] + site.between(-1, 1) * width_m))


def crate(site: Site, spot: Spot) -> None:
    """A box or a pallet's load, perhaps with a reflective label or a band."""
    depth_m, width_m, height_m = site.between(0.3, 1.2), site.between(0.3, 1.2), site.ratio(0.15, 1.8)
    yaw_deg = site.between(-45, 45)
    site.box("crate", (*spot, 0), (depth_m, width_m, height_m), site.matt(0.05), yaw_deg)
    if site.chance(0.3):
        size_m = depth_m + _TAPE_M, site.pick(0.1, width_m + _TAPE_M), site.between(0.02, 0.07)
        site.box("tape", (*spot, height_m / 2), size_m, site.sheeting(), yaw_deg)


def ball(site: Site, spot: Spot) -> None:
    site.add(Ball(position_m=(*spot, 0), diameter_m=site.between(0.2, 0.8), material=site.matt(0.05)))


def car(site: Site, spot: Spot, yaw_deg: float) -> None:
    site.add(Car(position_m=(*spot, 0), yaw_deg=yaw_deg, material=site.matt(0.04, 0.6)))


def lorry(site: Site, spot: Spot) -> None:
    """From behind, outlined in tape, with its rear at the spot."""
    (x, y), length_m, tape = spot, site.between(5, 12), site.sheeting()
    site.box("lorry", (x + length_m / 2, y, 0.9), (length_m, 2.5, 2.8), site.matt())
    site.box("lorry", (x + 1.5, y, 0), (1.0, 2.4, 0.9), site.matt(0.04, 0.08))
    site.box("tape", (x + length_m / 2, y, 0.95), (length_m + _TAPE_M, 2.5 + _TAPE_M, 0.05), tape)
    for side in (-1.2, 1.2):
        site.box("tape", (x, y + side, 1.0), (_TAPE_M, 0.05, 2.6), tape)


def clutter(site: Site, count: int, farthest_m: float, right_m: float, left_m: float) -> None:
    for _ in range(count):
        site.pick(person, person, post, cones, sign, sign, crate, crate, ball)(
            site, site.spot(farthest_m, right_m, left_m)
        )


def wall(site: Site, start: Spot, end: Spot, height_m: float, paint: Material) -> None:
    """Perhaps with a reflective stripe along it."""
    site.beam("wall", start, end, 0, (0.15, height_m), paint)
    if site.chance(0.12):
        section_m = 0.15 + _TAPE_M, site.between(0.03, 0.15)
        site.beam("stripe", start, end, site.between(0.1, 1.4), section_m, site.sheeting())


def doorway(site: Site, x: float, right_m: float, left_m: float) -> None:
    """A wall across the way with an opening, whose frame may be taped."""
    width_m = min(site.between(0.8, 3.0), left_m - right_m - 0.2)
    middle_m = site.between(max(right_m + width_m / 2 + 0.05, -2), min(left_m - width_m / 2 - 0.05, 2))
    jambs, paint = ((x, middle_m - width_m / 2), (x, middle_m + width_m / 2)), site.matt(0.2)
    height_m = min(site.between(2.0, 3.5), site.headroom_m - 0.1)
    wall(site, (x, right_m), jambs[0], site.headroom_m, paint)
    wall(site, jambs[1], (x, left_m), site.headroom_m, paint)
    site.beam("wall", *jambs, height_m, (0.15, site.headroom_m - height_m), paint)
    frame = site.sheeting() if site.chance(0.4) else site.matt()
    for jamb in jambs:
        site.box("door frame", (*jamb, 0), (0.2, 0.08, height_m), frame)


def rack(site: Site, first_m: float, last_m: float, face_m: float) -> None:
    """Pallet racking along x, with its face at that y: uprights, beams, loads, gaps and reflective labels."""
    away, steel = math.copysign(1.0, face_m), site.matt(0.15, 0.6)
    level_m, filled, label = site.between(0.9, 1.8), site.between(0.3, 0.95), site.sheeting()
    levels, labelled = min(int(site.headroom_m / level_m), 4), site.chance(0.5)
    uprights = along((first_m, face_m), (last_m, face_m), site.between(1.8, 3.6))
    for (x, y), back in itertools.product(uprights, (0, away)):
        site.box("rack", (x, y + back, 0), (0.09, 0.09, levels * level_m), steel)
    if site.chance(0.4):
        for x, y in uprights:
            site.box("rack guard", (x, y, 0.1), (0.16, 0.16, 0.3), label)
    for level in range(levels):
        z_m = level * level_m
        for back in (0, away) if level else ():
            site.beam("rack", (first_m, face_m + back), (last_m, face_m + back), z_m - 0.1, (0.05, 0.1), steel)
        for (near_m, _), (far_m, _) in itertools.pairwise(uprights):
            x = (near_m + far_m) / 2
            if labelled and level:
                site.box("label", (x, face_m, z_m - 0.08), (0.2, 0.05 + _TAPE_M, 0.06), label)
            if site.chance(filled):
                size_m = (far_m - near_m) * site.between(0.4, 0.9), 0.9, level_m * site.between(0.4, 0.85)
                site.box("load", (x, face_m + away * site.between(0.45, 0.6), z_m), size_m, site.matt(0.05))


def guard_rail(site: Site, start: Spot, end: Spot) -> None:
    """Bare, or with a reflector on each post, or taped from end to end."""
    steel, z_m, deep_m, reflector = site.matt(0.2, 0.6), site.between(0.3, 0.8), site.between(0.1, 0.3), site.sheeting()
    marking = site.pick("bare", "posts", "posts", "tape")
    site.beam("guard rail", start, end, z_m, (0.08, deep_m), steel)
    if marking == "tape":
        site.beam("tape", start, end, z_m + 0.02, (0.08 + _TAPE_M, site.between(0.03, deep_m - 0.03)), reflector)
    for spot in along(start, end, site.between(1.5, 4)):
        site.box("guard rail", (*spot, 0), (0.07, 0.07, z_m + deep_m), steel)
        if marking == "posts":
            site.box("reflector", (*spot, z_m + deep_m), (0.02, 0.06, 0.1), reflector)


def fence(site: Site, start: Spot, end: Spot) -> None:
    """Upright bars on two rails, from thin wires to boards."""
    height_m, step_m, paint = site.between(1.0, 2.4), site.between(0.1, 0.25), site.matt(0.1, 0.6)
    bar_m = site.ratio(0.006, step_m / 2)
    for spot in along(start, end, step_m):
        site.box("fence", (*spot, 0), (min(bar_m, 0.03), bar_m, height_m), paint)
    for z_m in (0.15, height_m - 0.15):
        site.beam("fence", start, end, z_m, (0.04, 0.04), paint)


def barrier(site: Site, x: float, right_m: float, left_m: float) -> None:
    """A boom across the way, in stripes of sheeting."""
    z_m, stripes = site.between(0.8, 1.1), itertools.cycle((site.sheeting(), site.matt(0.3)))
    site.box("barrier", (x, right_m, 0), (0.3, 0.3, z_m + 0.2), site.matt())
    for start, end in itertools.pairwise(along((x, right_m), (x, left_m), 0.5)):
        site.beam("barrier", start, end, z_m, (0.05, 0.1), next(stripes))
