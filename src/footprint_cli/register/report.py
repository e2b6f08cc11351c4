"""One page with a picture of each change, the most urgent first."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from footprint_cli.evaluation.geometry import shifted
from footprint_cli.evaluation.reports.html import jpeg_base64, render, svg_path, view_of
from footprint_cli.raster.salvage import salvaging
from footprint_cli.register.identifiers import id_fields
from footprint_cli.register.inputs import Buildings, RoofSurvey, to_crs
from footprint_cli.register.kinds import ADDED, CHANGES, KINDS, REMOVED, names_among_changes
from footprint_cli.register.rows import COLOURS, Result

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


def _cards(result: Result, rows: np.ndarray, register: Buildings, plans: np.ndarray, survey: RoofSurvey) -> list[Card]:
    changes, parts = result.changes.take(rows), result.parts
    outlines = to_crs(shapely.force_2d(changes.geometries), changes.crs, survey.plane)
    places = shapely.get_coordinates(shapely.centroid(changes.geometries))
    owners, sides = (parts.columns[name].to_numpy(zero_copy_only=False) for name in ("change_fid", "part"))
    names = names_among_changes(list(register.table.columns))
    ids = {field: changes.columns[names[field]].to_pylist() for field in id_fields(register.table)[:2]}
    standing, decimals = shapely.STRtree(plans), 6 if changes.crs and changes.crs.is_geographic else 0

    def card(index: int) -> Card:
        own = np.flatnonzero(owners == changes.ids[index])
        changed = to_crs(parts.geometries[own], parts.crs, survey.plane)
        # The view follows the change, which may be a small part of a large hall.
        focus = shapely.total_bounds(changed) if len(own) else outlines[index].bounds
        shift = result.shifts[rows[index]]
        grid = view_of(shapely.box(*(focus + np.tile(shift, 2))), MIN_METRES, SIDE, survey.plane)
        layers = {
            "register": plans[standing.query(grid.outline().buffer(np.hypot(*shift)))],
            ADDED: changed[sides[own] == ADDED],
            REMOVED: changed[sides[own] == REMOVED],
            "redrawn": outlines[[] if len(own) else [index]],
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
                for name, polygons in layers.items()
            },
        )

    return [card(index) for index in range(len(rows))]


def write_report(path: Path, result: Result, register: Buildings, plans: np.ndarray, survey: RoofSurvey) -> None:
    kinds = result.changes.columns["change"].to_numpy(zero_copy_only=False)
    priority, area = (result.changes.columns[name].fill_null(0).to_numpy() for name in ("priority", "changed_m2"))
    rows = np.flatnonzero(np.isin(kinds, CHANGES))
    rows = rows[np.lexsort((-area[rows], -priority[rows]))]
    counts = Counter(kinds.tolist())
    page = render(
        __package__,
        "report.html",
        register=Path(register.name.partition("?")[0]).name,
        counts={kind: counts[kind] for kind in KINDS if counts[kind]},
        colours={kind: "#{:02x}{:02x}{:02x}".format(*colour) for kind, colour in COLOURS.items()},
        cards=_cards(result, rows[:MAX_PICTURES], register, plans, survey),
        total=len(rows),
        side=SIDE,
    )
    path.write_text(page, "utf-8")
