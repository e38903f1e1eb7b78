"""The objects that the built-in scenes are made of. Each stands on the ground at (x, y)."""

from ads6311_sim.scene.materials import MATERIALS
from ads6311_sim.scene.shapes import Box, Cone, Ellipsoid, Plane, Point, Polygon
from ads6311_sim.scene.world import Material, Part

GROUND_Z_M = -1.2

CLOTH = MATERIALS["cloth"]
SKIN = MATERIALS["skin"]
STEEL = MATERIALS["steel"]
RUBBER = MATERIALS["rubber"]
PLASTIC = MATERIALS["plastic"]
CARDBOARD = MATERIALS["cardboard"]
SLEEVE = MATERIALS["cone-sleeve"]
CAR_PAINT = MATERIALS["car-paint"]
FOLIAGE = MATERIALS["foliage"]

# Strokes on a grid 3 wide and 5 high: left, bottom, width, height.
_GLYPHS = {
    "S": ((0, 0, 3, 1), (0, 2, 3, 1), (0, 4, 3, 1), (0, 3, 1, 1), (2, 1, 1, 1)),
    "T": ((0, 4, 3, 1), (1, 0, 1, 4)),
    "O": ((0, 0, 1, 5), (2, 0, 1, 5), (1, 0, 1, 1), (1, 4, 1, 1)),
    "P": ((0, 0, 1, 5), (2, 2, 1, 3), (1, 2, 1, 1), (1, 4, 1, 1)),
}
_LAYER_M = 0.002  # how far paint and tape stand off what they cover


def ground(albedo: float) -> Part:
    return Part("ground", Plane((0, 0, GROUND_Z_M), (0, 0, 1)), Material(albedo))


def room(depth_m: float, width_m: float, height_m: float) -> tuple[Part, ...]:
    """A hall whose far wall faces the sensor."""
    paint = Material(0.6)
    return (
        Part("far wall", Plane((depth_m, 0, 0), (1, 0, 0)), paint),
        ground(0.6),
        Part("ceiling", Plane((0, 0, GROUND_Z_M + height_m), (0, 0, 1)), Material(0.7)),
        Part("left wall", Plane((0, width_m / 2, 0), (0, 1, 0)), paint),
        Part("right wall", Plane((0, -width_m / 2, 0), (0, 1, 0)), paint),
    )


def block(name: str, x: float, y: float, size_m: Point, material: Material = CARDBOARD) -> Part:
    return Part(name, Box((x, y, GROUND_Z_M + size_m[2] / 2), size_m), material)


def sign(
    name: str, x: float, y: float, height_m: float, width_m: float, sides: int, sheeting: float
) -> tuple[Part, ...]:
    """A sign on a pole, with its centre that high above the ground."""
    return (
        Part(name, Polygon((x, y, GROUND_Z_M + height_m), width_m, sides), Material(0.5, sheeting)),
        Part(f"{name} pole", Cone((x + 0.05, y, GROUND_Z_M), height_m, 0.04, 0.04), STEEL),
    )


def stop_sign(x: float, y: float, height_m: float = 1.6, width_m: float = 0.9) -> tuple[Part, ...]:
    centre = x - _LAYER_M, y, GROUND_Z_M + height_m
    return (
        *sign("stop sign", x, y, height_m, width_m, 8, sheeting=100),
        *_lettering("stop sign", "STOP", centre, 0.85 * width_m, 0.35 * width_m, Material(0.8, 250)),
    )


def traffic_cone(name: str, x: float, y: float, height_m: float = 0.75, sleeve: Material = SLEEVE) -> tuple[Part, ...]:
    scale = height_m / 0.75

    def ring(low: float, high: float, material: Material) -> Part:
        radii = scale * (0.17 - 0.19 * low), scale * (0.17 - 0.19 * high)
        return Part(name, Cone((x, y, GROUND_Z_M + scale * low), scale * (high - low), *radii), material)

    return (
        block(name, x, y, (0.42 * scale, 0.42 * scale, 0.04 * scale), RUBBER),
        ring(0.0, 0.3, PLASTIC),
        ring(0.3, 0.58, sleeve),
        ring(0.58, 0.75, PLASTIC),
    )


def person(
    name: str, x: float, y: float, height_m: float, clothes: Material = CLOTH, vest: bool = False
) -> tuple[Part, ...]:
    def limb(side: float, low: float, high: float, low_radius: float, high_radius: float, proud_m: float = 0) -> Cone:
        """Sizes are shares of the person's height."""
        base = x, y + side * height_m, GROUND_Z_M + low * height_m
        return Cone(base, (high - low) * height_m, low_radius * height_m + proud_m, high_radius * height_m + proud_m)

    head = Ellipsoid((x, y, GROUND_Z_M + 0.925 * height_m), (0.062 * height_m, 0.058 * height_m, 0.075 * height_m))
    body = [limb(0, 0.46, 0.83, 0.1, 0.1), limb(0, 0.83, 0.87, 0.1, 0.025)]
    for side in (-1, 1):
        body += [limb(0.058 * side, 0, 0.47, 0.03, 0.047), limb(0.135 * side, 0.44, 0.82, 0.022, 0.032)]
    stripes = [limb(0, low, low + 0.035, 0.1, 0.1, _LAYER_M) for low in (0.53, 0.68) if vest]
    return (
        Part(name, head, SKIN, person=True),
        *(Part(name, shape, clothes, person=True) for shape in body),
        *(Part(name, shape, MATERIALS["vest-tape"], person=True) for shape in stripes),
    )


def car(x: float, y: float, paint: Material = CAR_PAINT) -> tuple[Part, ...]:
    """A car seen from behind, with its rear at x."""

    def piece(name: str, behind_m: float, side_m: float, height_m: float, size_m: Point, material: Material) -> Part:
        return Part(name, Box((x + behind_m + size_m[0] / 2, y + side_m, GROUND_Z_M + height_m), size_m), material)

    return (
        piece("car", 0, 0, 0.62, (4.2, 1.8, 0.7), paint),
        piece("car", 0.7, 0, 1.22, (2.3, 1.55, 0.5), Material(0.08)),
        piece("number plate", -0.02, 0, 0.62, (0.02, 0.52, 0.12), MATERIALS["number-plate"]),
        *(piece("car", 0.4, side, 0.16, (0.6, 0.24, 0.32), RUBBER) for side in (-0.75, 0.75)),
        *(piece("tail reflectors", -0.01, side, 0.4, (0.01, 0.14, 0.05), Material(0.3, 500)) for side in (-0.7, 0.7)),
    )


def tree(name: str, x: float, y: float, height_m: float, leaves: Material = FOLIAGE) -> tuple[Part, ...]:
    crown = Ellipsoid((x, y, GROUND_Z_M + 0.68 * height_m), (0.27 * height_m, 0.27 * height_m, 0.32 * height_m))
    return (
        Part(name, Cone((x, y, GROUND_Z_M), height_m / 2, 0.04 * height_m, 0.03 * height_m), Material(0.3)),
        Part(name, crown, leaves),
    )


def _lettering(name: str, text: str, centre: Point, width_m: float, height_m: float, paint: Material) -> list[Part]:
    x, y, z = centre
    across, up = width_m / (4 * len(text) - 1), height_m / 5
    parts = []
    for place, letter in enumerate(text):
        for left, bottom, width, height in _GLYPHS[letter]:
            middle = x, y + width_m / 2 - (4 * place + left + width / 2) * across, z + (bottom + height / 2 - 2.5) * up
            parts.append(Part(name, Box(middle, (_LAYER_M, width * across, height * up)), paint))
    return parts
