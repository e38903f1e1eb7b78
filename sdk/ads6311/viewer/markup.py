"""The page's read-outs, as HTML that needs nothing from elsewhere."""

import base64
import html
import io
from collections.abc import Iterable

import numpy as np
from PIL import Image

from ads6311.dsp.depth import Status
from ads6311.field import UnitWatch
from ads6311.painting import EMPTY, FAINT, GHOST, NOT_MEASURED, RAMP, TEXT, Colours, Ink
from ads6311.viewer.cloud import SURFACE, Cloud
from ads6311.viewer.pixel import Echo, Pixel
from ads6311.viewer.snapshot import Vitals
from ads6311_core.geometry import COLS, ROWS

_WARNING = tuple(RAMP[1].tolist())
_BAR, _PLOT_HEIGHT = 12, 64  # CSS pixels


def note(text: str, ink: Ink = FAINT) -> str:
    return _block(_span(html.escape(text), ink))


def picture(colours: Colours, row: int, col: int) -> str:
    """As wide as its panel, with a ring about one pixel."""
    Image.fromarray(colours).save(file := io.BytesIO(), "jpeg", quality=95, subsampling=0)
    ring = f'<circle cx="{col + 0.5}" cy="{row + 0.5}" r="4" fill="none"'
    return _block(
        f'<div style="position:relative;line-height:0"><img alt="The sensor\'s view" decoding="sync" '
        f'style="width:100%;aspect-ratio:{COLS}/{ROWS};border-radius:4px" '
        f'src="data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}">'
        f'<svg viewBox="0 0 {COLS} {ROWS}" style="position:absolute;inset:0">'
        f'{ring} stroke="{_css(EMPTY)}" stroke-width="3"/>{ring} stroke="{_css(TEXT)}" stroke-width="1.4"/></svg></div>'
    )


def legend(cloud: Cloud) -> str:
    ramp = ",".join(_css(ink) for ink in RAMP.tolist())
    scale = f'<div style="height:9px;border-radius:3px;background:linear-gradient(90deg,{ramp})"></div>'
    keys = (
        f'<span><span style="display:inline-block;width:9px;height:9px;border-radius:2px;background:{_css(ink)};'
        f'outline:1px solid {_css(NOT_MEASURED)}"></span> {meaning}</span>'
        for meaning, ink in cloud.keys
    )
    return _block((scale + _spread(map(_span, cloud.ticks)) if cloud.ticks else "") + _spread(keys))


def vitals(source: Vitals, shown_hz: float | None, points: int | None, recorded: bool, watch: UnitWatch | None) -> str:
    rows = {
        "Source": _rate(source.rate_hz),
        "Shown": _rate(shown_hz),
        "Frames": f"{source.frames:,}",
        "Dropped": _span(f"{source.dropped:,}", _WARNING if source.dropped else TEXT),
        "With a band lost": _span(f"{source.incomplete:,}", _WARNING if source.incomplete else TEXT),
    }
    if points is not None:
        rows["Points"] = f"{points:,}"
    alarms: tuple[str, ...] = ()
    if reading := source.telemetry:
        rows["Laser, as recorded" if recorded else "Laser"] = (
            f"{'on' if reading.laser_on else 'off'}, {reading.laser_temperature_c:.1f} °C"
        )
        if reading.receiver_temperature_c is not None:
            rows["Receiver"] = f"{reading.receiver_temperature_c:.1f} °C"
        alarms = reading.faults + reading.warnings
    if watch and watch.glare_outgrown:
        alarms += (f"The glare is {watch.glare_ratio:.1f} times the calibrated. Clean the window.",)
    table = "".join(_spread((_span(name), _span(value, TEXT))) for name, value in rows.items())
    return _block(table) + "".join(note(alarm, _WARNING) for alarm in alarms)


def pixel(seen: Pixel, in_photons: bool) -> str:
    verdict = {
        Status.SURFACE: f"Surface at {seen.range_m:.2f} m",
        Status.BLINDED: f"Blinded at {seen.blinded_range_m:.2f} m",
        Status.NOTHING: f"No return, clear to {seen.clear_range_m:.2f} m" if seen.clear_range_m else "No return",
        Status.NOT_MEASURED: "Not measured",
    }[seen.status]
    head = _spread((_span(f"<b>{verdict}</b>", TEXT), _span(f"ambient {seen.ambient:.1f} a bin")))
    key = _spread((_span("▮ counts"), _span("━ predicted glare", GHOST), _span("photons a shot" * in_photons)))
    return _block(head + "".join(map(_echo, seen.echoes)) + key * bool(seen.echoes))


def _echo(echo: Echo) -> str:
    is_glare = not echo.confidence and echo.glare_counts.sum() > np.nansum(echo.counts) / 2 and echo.glare > 0
    kind, ink = ("surface", SURFACE) if echo.confidence else ("glare", GHOST) if is_glare else ("no surface", FAINT)
    lines = [(f"<b>{kind}</b>", f"<b>{echo.range_m:.2f} m</b>"), ("predicted glare", f"{echo.glare:.2g}")]
    if echo.confidence:
        lines += [("own light", f"{echo.intensity:.3g}"), ("confidence", f"{min(echo.confidence, 0.999):.1%}")]
    facts = "".join(
        _spread((_span(name, FAINT if index else ink), _span(value, TEXT))) for index, (name, value) in enumerate(lines)
    )
    plot = _plot(echo, SURFACE if echo.confidence else FAINT)
    return (
        f'<div style="display:flex;gap:12px;margin:8px 0">{plot}<div style="flex:1;line-height:1.4">{facts}</div></div>'
    )


def _plot(echo: Echo, ink: Ink) -> str:
    counts = np.nan_to_num(echo.counts)
    scale = (_PLOT_HEIGHT - 6) / max(counts.max(), echo.glare_counts.max(), 1)
    bars = "".join(
        f'<rect x="{index * _BAR + 1}" y="{_PLOT_HEIGHT - height:.1f}" width="{_BAR - 2}" height="{height:.1f}"/>'
        for index, height in enumerate(counts * scale)
    )
    line = " ".join(
        f"{(index + 0.5) * _BAR},{_PLOT_HEIGHT - 1 - height:.1f}"
        for index, height in enumerate(echo.glare_counts * scale)
    )
    return (
        f'<svg role="img" aria-label="Counts and predicted glare" width="{counts.size * _BAR}" '
        f'height="{_PLOT_HEIGHT}" style="background:{_css(EMPTY)};border-radius:4px"><g fill="{_css(ink)}">{bars}</g>'
        f'<polyline points="{line}" fill="none" stroke="{_css(GHOST)}" stroke-width="2" stroke-linejoin="round"/>'
        f'<text x="97%" y="12" text-anchor="end" font-size="10" fill="{_css(FAINT)}">{counts.max():.0f}</text></svg>'
    )


def _rate(rate_hz: float | None) -> str:
    return "still" if rate_hz is None else f"{rate_hz:.1f} frames/s"


def _block(content: str) -> str:
    style = "padding:2px 12px 6px;font-size:12px;line-height:1.7;font-variant-numeric:tabular-nums"
    return f'<div style="{style}">{content}</div>'


def _spread(parts: Iterable[str]) -> str:
    return f'<div style="display:flex;flex-wrap:wrap;justify-content:space-between;gap:0 8px">{"".join(parts)}</div>'


def _span(content: str, ink: Ink = FAINT) -> str:
    return f'<span style="color:{_css(ink)}">{content}</span>'


def _css(ink: Ink) -> str:
    return "#" + bytes(ink).hex()
