"""The built-in scenes."""

from collections.abc import Mapping
from types import MappingProxyType

from ads6311_sim.scene.props import block, car, ground, person, room, sign, stop_sign, traffic_cone, tree
from ads6311_sim.scene.world import NOON_SUN_PER_NS, Material, Scene

_OVERCAST_PER_NS = NOON_SUN_PER_NS / 25

SCENES: Mapping[str, Scene] = MappingProxyType(
    {
        "stop-sign": Scene(
            (
                *room(6.0, 8.4, 3.8),
                *stop_sign(2.8, 0.0, height_m=1.5),
                *person("adult", 3.9, 1.9, 1.85, Material(0.5)),
                block("cabinet", 4.9, -2.5, (0.8, 1.2, 2.2)),
                block("crate", 3.3, -1.5, (0.7, 0.7, 0.6)),
            )
        ),
        "cones-and-vest": Scene(
            (
                *room(8.0, 9.0, 4.0),
                *person("worker", 3.5, 0.3, 1.8, Material(0.55), vest=True),
                *traffic_cone("left cone", 2.8, 1.4),
                *traffic_cone("right cone", 4.2, -1.3),
            )
        ),
        "number-plate": Scene(
            (*room(10.0, 10.0, 3.0), *car(3.5, -0.2), block("pillar", 5.5, 2.6, (0.5, 0.5, 3.0), Material(0.4)))
        ),
        "several-reflectors": Scene(
            (
                *room(9.0, 10.0, 4.0),
                *stop_sign(4.5, 1.6, width_m=0.75),
                *sign("warning sign", 3.2, -1.3, 1.4, 0.35, 3, sheeting=300),
                *sign("square sign", 6.5, -0.6, 1.7, 0.6, 4, sheeting=700),
                *person("worker", 5.5, -3.6, 1.8, Material(0.55), vest=True),
                *traffic_cone("cone", 3.0, 0.4),
                block("crate", 5.0, 3.4, (0.8, 0.8, 1.1)),
            )
        ),
        "child": Scene(
            (
                *room(7.5, 9.0, 4.0),
                *stop_sign(4.0, -0.4, height_m=0.95, width_m=0.75),
                *person("child", 4.1, 0.7, 1.15),
            )
        ),
        "open-sky": Scene(
            (
                ground(0.2),
                *stop_sign(6.0, -1.0, height_m=2.4),
                *sign("far sign", 18.0, 4.5, 3.5, 1.2, 4, sheeting=500),
                *tree("tree", 10.0, 6.5, 5.0),
            ),
            _OVERCAST_PER_NS,
        ),
        "noon-sun": Scene(
            (
                ground(0.25),
                block("house", 12.0, 2.0, (6.0, 12.0, 5.0), Material(0.5)),
                *stop_sign(4.5, -1.0, height_m=1.8),
                *person("adult", 3.8, 1.2, 1.75),
                *traffic_cone("cone", 3.2, -2.0),
            ),
            NOON_SUN_PER_NS,
        ),
    }
)
