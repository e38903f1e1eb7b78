"""Surfaces by name. The values are plausible ones for 940 nm, and were not measured with this sensor."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, InstanceOf

from ads6311_core.model import choices
from ads6311_sim.scene.checked import Checked
from ads6311_sim.scene.world import MOST_SHEETING, Material

MATERIALS: Mapping[str, Material] = MappingProxyType(
    {
        "black-cloth": Material(0.04),
        "rubber": Material(0.05),
        "asphalt": Material(0.12),
        "car-paint": Material(0.25),
        "cloth": Material(0.35),
        "concrete": Material(0.35),
        "steel": Material(0.4),
        "skin": Material(0.45),
        "foliage": Material(0.5),
        "wood": Material(0.5),
        "cardboard": Material(0.55),
        "plastic": Material(0.6),
        "wall-paint": Material(0.6),
        "white-paper": Material(0.9),
        "road-marking": Material(0.6, 10),
        "engineer-sheeting": Material(0.5, 100),
        "cone-sleeve": Material(0.7, 250),
        "sign-sheeting": Material(0.5, 300),
        "number-plate": Material(0.8, 350),
        "vest-tape": Material(0.6, 400),
        "prismatic-sheeting": Material(0.5, 700),
        "diamond-sheeting": Material(0.5, 1800),
        "brightest-sheeting": Material(0.5, 2500),
    }
)


class Surface(Checked):
    """A material of the user's own."""

    albedo: float = Field(strict=True, ge=0, le=1)
    sheeting: float = Field(default=0.0, strict=True, ge=0, le=MOST_SHEETING)

    def material(self) -> Material:
        return Material(self.albedo, self.sheeting)


def _material(value: Any) -> Material:
    if isinstance(value, dict):
        return Surface(**value).material()
    if isinstance(value, str) and value in MATERIALS:
        return MATERIALS[value]
    if not isinstance(value, Material):
        raise ValueError(f"Give a material's name, or its albedo and sheeting. {choices(value, MATERIALS)}")
    return value


AnyMaterial = Annotated[InstanceOf[Material], BeforeValidator(_material)]
