"""The ground that a run examined, kept with its layer, so that "no building" can be told from "not looked at"."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

import fiona
import shapely
from pyproj import CRS

from footprint_cli.core.grid import reproject
from footprint_cli.core.inputs import MemoryLayer
from footprint_cli.errors import FootprintError
from footprint_cli.vector.ogr import close_written

if TYPE_CHECKING:
    from footprint_cli.vector.table import Table

ITEM = "FOOTPRINT_COVERAGE"
"""A GeoPackage holds it in its layer's metadata. A second layer would trip programs that expect only one."""


def sidecar_of(path: str | os.PathLike) -> Path:
    """Where the other formats keep it."""
    return Path(f"{path}.coverage")


def as_text(area: shapely.Geometry, crs: CRS) -> str:
    """An area as JSON with its own CRS, because it may stay with a layer that is reprojected."""
    code = crs.to_authority(min_confidence=100)
    return json.dumps({"crs": ":".join(code) if code else crs.to_wkt(), "wkt": shapely.to_wkt(area, 8)})


def record_coverage(draft: Path, path: Path, layer: str, text: str) -> None:
    """Store it with the draft of `path`."""
    if draft.suffix != ".gpkg":
        draft.with_name(sidecar_of(path).name).write_text(text, "ascii")
        return
    written = fiona.open(draft.absolute(), "a", layer=layer)
    try:
        written.update_tag_item(ITEM, text)
    finally:
        close_written(written)
    # GDAL drops the errors that it meets in closing a file.
    with fiona.open(draft.absolute(), layer=layer) as written:
        if written.get_tag_item(ITEM) != text:
            raise OSError("The examined area was not recorded.")


def copy_coverage(table: "Table", draft: Path, path: Path) -> None:
    """A copy of a layer covers the same ground."""
    if ITEM in table.metadata:
        record_coverage(draft, path, table.name, table.metadata[ITEM])


def recorded_coverage(source: str | os.PathLike) -> dict[str, str]:
    """The record as an item of metadata, if the source keeps one outside its layer."""
    text = None
    if isinstance(source, MemoryLayer):
        text = getattr(source.data, "attrs", {}).get("coverage")
    elif os.path.isfile(sidecar_of(source)):
        text = sidecar_of(source).read_text("ascii", errors="replace")
    return {} if text is None else {ITEM: text}


def read_coverage(name: object, table: "Table", crs: CRS | None) -> shapely.Geometry | None:
    """The area that was recorded with a layer, in `crs`, or None if there is no record."""
    if ITEM not in table.metadata:
        return None
    try:
        record = json.loads(table.metadata[ITEM])
        area = reproject(shapely.from_wkt([record["wkt"]]), CRS(record["crs"]), crs)
    except (ValueError, LookupError, TypeError, RuntimeError, shapely.errors.ShapelyError) as error:
        raise FootprintError(
            f"The record of the ground that {name} covers is damaged. Remove its .coverage file or its {ITEM} "
            "metadata, and give --aoi."
        ) from error
    return shapely.make_valid(area, method="structure", keep_collapsed=False)[0]
