"""The default method in plain numpy. It is the specification: docs/method.md has its equations, by number.

    stages = ads6311.dsp.reference.stages(frame, calibration)
    plt.imshow(stages.glare.flux.sum(0))

A frame takes some seconds. `ads6311.dsp.fast` follows it stage by stage.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ads6311.dsp.echoes import find_echoes
from ads6311.dsp.method import Echoes, Estimate
from ads6311.dsp.model import Conditions, Model, unless_dark
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.detect import Detected, detect
from ads6311.dsp.reference.finish import finish
from ads6311.dsp.reference.glare import Glare, find_glare
from ads6311.dsp.reference.layers import find_layers
from ads6311.dsp.reference.light import Light, find_light
from ads6311.dsp.reference.measure import Measured, measure
from ads6311.dsp.reference.select import Chosen, select
from ads6311.dsp.tables import Mask

if TYPE_CHECKING:
    from ads6311.calibration import Calibration
    from ads6311_drivers.frames import EchoFrame, HistogramFrame

__all__ = [
    "Chosen",
    "Conditions",
    "Detected",
    "Glare",
    "Light",
    "Measured",
    "Parameters",
    "Reference",
    "Stages",
    "stages",
]


class Stages(NamedTuple):
    """Each stage's result, in order. Times are in bins, and light is in photons a shot."""

    conditions: Conditions
    light: Light
    measured: Measured
    glare: Glare
    detected: Detected
    layer: Mask
    chosen: Chosen
    estimate: Estimate


class Reference(Model):
    """`method="reference"`"""

    def __call__(self, echoes: Echoes, threads: int | None) -> Estimate:
        return self.stages(echoes).estimate

    def stages(self, echoes: Echoes) -> Stages:
        now, timing, optics, p = self.conditions(echoes), self.timing, self.optics, self.parameters
        light = find_light(echoes, now, timing, p)
        measured = measure(light, now, timing, p)
        glare = find_glare(light, measured, now, timing, optics, p)
        detected = detect(light, measured, glare, now.shots, timing, p)
        layer = find_layers(detected, glare, echoes.measured, now.bands, timing, p)
        chosen = select(echoes, light, measured, glare, detected, layer, now, timing, optics, p)
        estimate = unless_dark(finish(chosen, glare.ratio, now, p), now)
        return Stages(now, light, measured, glare, detected, layer, chosen, estimate)


def stages(frame: EchoFrame | HistogramFrame, calibration: Calibration, parameters: Parameters | None = None) -> Stages:
    """Run the method on one frame, and keep what every stage found."""
    calibration.check(frame)
    method = Reference(calibration, parameters)
    return method.stages(find_echoes(frame, calibration, method, None))
