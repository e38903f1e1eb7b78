"""The method's choices, each with its reason. The numbers in brackets are the equations of docs/method.md.

A name that ends in `_std` is a standard deviation, relative to the quantity unless it has a unit.
`benchmarks/deglaring/ablate.py` measures what each term is worth.
"""

from typing import NamedTuple


class Parameters(NamedTuple):
    """Pass a changed copy, `Parameters()._replace(...)`, to `reference.stages` to see what one of them does."""

    # From counts to light (2, 3)
    rearm_std_bins: float = 0.25
    """When a shot re-arms: a count does not say where in its bin the SPAD fired."""
    armed_std: float = 0.003
    """Of the shots that have fired: as well as a ladder tells the number of shots."""
    gap_bins: float = 3.0
    """The counts at a window's end go on unseen for about the width of a pulse's flank."""

    # The error budget (4)
    tail_std: float = 0.25
    """Of an echo's light in a later window. A mix of pulses has a longer tail than the one that was fitted."""
    air_std: float = 0.15
    """Of the window's echo and of fog, which are measured for the whole frame and not for the pixel."""
    bin_std: float = 0.03
    """Of glare and air in one bin: the calibrated pulse's error, and that of uneven bins."""
    time_std_bins: float = 0.15
    """Of the time of known light: skew, and the range of its sources."""
    foot_std_bins: float = 0.1
    """The same for one bin of a rising edge, which the earliest few sources make."""
    stray_glare: float = 1e-3
    """So much of glare's peak may turn up in any bin, as the tails of light that was not sent do."""
    misplaced: float = 5.0
    """And this times the square of its relative error: sources that are known so poorly may be at other ranges."""

    # Fitting a pulse (5, 6)
    hint_sigmas: float = 2.0
    """Less is no evidence, for an echo itself or for its neighbours."""
    own_noise: float = 0.2
    """With this share of a pulse's own shot noise, a Gaussian test comes near the Poisson likelihood ratio."""
    most_strain: float = 2.0
    """The chi-square that two shared errors have by chance. A pulse that needs more shows that the budget is short."""

    # Saturated pulses (7, 8)
    saturated_flux: float = 3.5
    """It leaves 3 % of the shots, too few to measure the end of the pulse."""
    narrow: float = 1.7
    """Times the pulse's own peak: only pile-up in some of a pixel's SPADs puts so much into one bin."""
    shape_std: float = 0.1
    """Of one bin of a saturated rise or tail."""
    saturated_std: float = 0.07
    """The least error of a flux that is gauged by them."""
    second_surface: float = 25.0
    """The chi-square by which the rise must speak against a bright tail, for that to be a second surface."""
    tail_follows_bins: float = 4.0
    """A tail's own window opens within this long after the mean dead time."""
    beyond_bound: float = 1.5
    """A tail that fires every SPAD again gives only a lower bound, and the flux is taken to be so much more."""
    diffuse_albedo: float = 0.7
    """A tail that a wall this pale could mimic is not believed against the rise."""
    blind_rise: float = 50.0
    """The rise of a brighter pulse looks the same at any flux, and so cannot speak against a tail."""
    tail_misfit: float = 3.0
    """Chi-square a bin, under which a window has the shape of a tail whatever the rise says."""

    # Glare (9 to 11)
    source_sigmas: float = 4.5
    """Daylight's highest peaks stay under this, and a weaker surface casts under a photon of glare."""
    bright_flux: float = 1.0
    """The halo of a dimmer source is too faint to fit."""
    contrast: float = 0.1
    """Only what is this much dimmer than the sources at its range can be their halo. A wall is not its own."""
    most_halo: float = 3.5
    """No dirt multiplies a halo by more. If much of a band has more, a surface stands at the reflector's range."""
    halo_lag_bins: float = 2.0
    """An echo farther than this from the predicted glare is no sample of it."""
    gain_prior: float = 0.4
    """How far a halo may be from its prediction without evidence: the error in a reflector's flux."""
    dirt_prior: float = 0.1
    """The same for each part of the dirt, in units of a clean lens's far glare."""
    halo_std: float = 0.02
    """Of a halo that has been fitted: the calibrated glare spread function's own error."""
    unfitted_std: float = 0.12
    """Of glare that has not, which comes from dim sources or mixed echoes."""
    common_source_std: float = 0.15
    """So much of the error in a source's flux is the calibrated tail's, which all share and a halo's fit takes up."""
    source_share: float = 0.3
    """Of the rest stays in a fitted halo, as the sources of one band do not all err alike."""
    source_std_bins: float = 2.0
    """A source whose flux is out by a factor of e is out by about this much in time, or hides one that is."""
    peer: float = 0.5
    """Of the sources at its range: an echo this bright is one of them, and shares the error of their flux."""
    wing_std: float = 0.05
    """Of a brighter neighbour's light: a reflector smaller than a pixel is brighter than its pixel shows."""

    # What is a surface (12, 13)
    surface_sigmas: float = 5.5
    """Daylight alone gets there in about one pixel of a frame."""
    through_share: float = 0.5
    """What fills a pixel hides what is behind. So an echo with less of its own is glare if a surface shows there."""
    support: float = 0.35
    """The weight of a neighbour's evidence. Three must agree to lift a typical peak of daylight."""
    layer_pixels: float = 20.0
    """Of a segment's 96, for it to have a layer: daylight's noise has no more than a few at one range."""
    own_share: float = 0.6
    """Of an even wall's direct light. A pixel beside a surface gets 0.3 from soft focus, and one on its edge 1.2."""
    step_sigmas: float = 3.0
    """By which an echo must be wider than a pulse to lie on a step."""
    roughness_m: float = 0.02
    """How far a surface may stand off the middle between two of its neighbours."""

    # What is clear (14)
    blinding_counts: float = 12.0
    """Less glare hides nothing that could be seen in the dark."""
    clear_reflectivity: float = 0.1
    """The dimmest surface that the clear range answers for."""
    vouching_flux: float = 1.5
    """Behind more, a surface may be a tail or a halo that was misjudged, and is no proof that the way is clear."""
    clear_sigmas: float = 2.5
    """The margin by which such a surface must be ruled out. Five pixels that touch then never all miss it."""

    risk: tuple[float, float, float, float] = (1.91, -3.5, 0.8, 1.71)
    """The log odds of a wrong range (15), as `benchmarks/deglaring/fit_confidence.py` prints them."""
