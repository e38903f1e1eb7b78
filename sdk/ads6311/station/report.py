"""A run's result as one HTML page that needs no other file."""

import os
from pathlib import Path

from ads6311.station.measure import MEASUREMENTS
from ads6311.station.result import Result, figure, limits_in_words
from ads6311_core.atomic import atomic_write
from ads6311_core.extras import require

TEMPLATE = Path(__file__).with_name("report.html")


def require_libraries() -> None:
    """Raise InputError, before a unit is on the bench, if no report could be written."""
    for module in ("jinja2", "matplotlib"):
        require(module, "station")


def render_report(result: Result) -> str:
    require_libraries()
    import jinja2

    from ads6311.station import charts

    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    pages.filters |= {"figure": figure, "limits": limits_in_words}
    return pages.from_string(TEMPLATE.read_text("utf-8")).render(
        result=result,
        causes={name: cause for name, (_, cause) in MEASUREMENTS.items()},
        glare=charts.glare_chart(result.calibration),
        pileup=charts.pileup_chart(result.calibration),
        sign=charts.sign_chart(result.sign),
    )


def write_report(result: Result, path: str | os.PathLike[str]) -> None:
    """Write the page, whole or not at all."""
    page = render_report(result).encode("utf-8", "replace")
    with atomic_write(path) as file:
        file.write(page)
