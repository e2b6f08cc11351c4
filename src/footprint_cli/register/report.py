"""One page with a picture of each change, the most urgent first."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from footprint_cli.core.grid import Grid
from footprint_cli.evaluation.geometry import shifted
from footprint_cli.evaluation.layer import to_crs
from footprint_cli.evaluation.reports.html import jpeg_base64, render, svg_path, view_of
from footprint_cli.raster.salvage import salvaging
from footprint_cli.register.findings import Findings
from footprint_cli.register.identifiers import id_fields
from footprint_cli.register.inputs import Register, RoofSurvey
from footprint_cli.register.kinds import ADDED, KINDS, REMOVED, names_among_changes
from footprint_cli.register.rows import COLOURS, ChangeLayers

MAX_PICTURES = 2000
"""About 30 MB."""
SIDE = 280
MIN_METRES = 30


class Card(NamedTuple):
    row: dict[str, object]
    names: list[str]
    """The building's own ids."""
    place: str
    image: str | None
    """A JPEG in base 64."""
    paths: dict[str, str]
    """SVG paths, by their class."""


def _cards(
    chosen: np.ndarray, layers: ChangeLayers, findings: Findings, register: Register, survey: RoofSurvey
) -> list[Card]:
    """The report's cards for the chosen proposals."""
    fids, shifts = layers.fids[chosen], findings.proposals.columns["shift"][chosen]
    changes = layers.changes.map(lambda batch: batch.take(np.flatnonzero(np.isin(batch.ids, fids)))).joined()
    changes = changes.take(changes.ids.searchsorted(fids))
    outlines = to_crs(shapely.force_2d(changes.geometries), changes.crs, survey.plane)
    places = shapely.get_coordinates(shapely.centroid(changes.geometries))
    about = findings.parts.columns
    shown = np.flatnonzero(np.isin(about["proposal"], chosen))
    parts = to_crs(findings.parts[shown], register.crs, survey.plane)
    owners, sides = about["proposal"][shown], about["part"][shown]
    names = names_among_changes(list(register.table.head.columns))
    ids = {field: changes.columns[names[field]].to_pylist() for field in id_fields(register.table)[:2]}
    decimals = 6 if changes.crs and changes.crs.is_geographic else 0

    def view(index: int) -> Grid:
        # It follows the change, which may be a small part of a large hall.
        changed = parts[owners == chosen[index]]
        focus = shapely.total_bounds(changed) if len(changed) else outlines[index].bounds
        return view_of(shapely.box(*(focus + np.tile(shifts[index], 2))), MIN_METRES, SIDE, survey.plane)

    grids = [view(index) for index in range(len(chosen))]
    seen = shapely.buffer(np.array([grid.outline() for grid in grids], object), np.linalg.norm(shifts, axis=1))
    standing = shapely.STRtree(register.ground_plans[register.ground_plans.near(seen)])

    def card(index: int) -> Card:
        grid, shift, is_own = grids[index], shifts[index], owners == chosen[index]
        drawn = {
            "register": standing.geometries[np.sort(standing.query(seen[index]))],
            ADDED: parts[is_own & (sides == ADDED)],
            REMOVED: parts[is_own & (sides == REMOVED)],
            "redrawn": outlines[[] if is_own.any() else [index]],
        }
        image = None
        if survey.imagery:
            with salvaging([]):
                pixels = survey.imagery.on_grid(grid).read(grid.window).pixels
            image = jpeg_base64(pixels)
        row = {name: changes.columns[name][index].as_py() for name in ("change", "priority", "changed_m2", "remark")}
        return Card(
            row | {"fid": changes.ids[index]},
            [f"{field} {values[index]}" for field, values in ids.items() if values[index] is not None],
            ", ".join(f"{value:.{decimals}f}" for value in places[index]),
            image,
            {
                name: svg_path(grid.to_pixels(shifted(polygons, np.tile(shift, (len(polygons), 1)))), SIDE)
                for name, polygons in drawn.items()
            },
        )

    return [card(index) for index in range(len(chosen))]


def write_report(path: Path, layers: ChangeLayers, findings: Findings, register: Register, survey: RoofSurvey) -> None:
    about, counts = findings.proposals.columns, findings.counts()
    ranked = np.lexsort((layers.fids, -about["area"].round(1), -about["priority"]))
    page = render(
        __package__,
        "report.html",
        register=Path(register.name.partition("?")[0]).name,
        counts={kind: counts[kind] for kind in KINDS if counts[kind]},
        colours={kind: "#{:02x}{:02x}{:02x}".format(*colour) for kind, colour in COLOURS.items()},
        cards=_cards(ranked[:MAX_PICTURES], layers, findings, register, survey),
        total=len(ranked),
        side=SIDE,
    )
    path.write_text(page, "utf-8")
