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
from footprint_cli.vector.read import LayerSource, reading

if TYPE_CHECKING:
    from footprint_cli.vector.table import Table

ITEM = "FOOTPRINT_COVERAGE"
"""A GeoPackage holds it in its layer's metadata. A second layer would trip programs that expect only one."""


def sidecar_of(path: LayerSource) -> Path:
    """Where the other formats keep it."""
    return Path(f"{path}.coverage")


def as_text(area: shapely.Geometry, crs: CRS) -> str:
    """It names its own CRS, because it may stay with a layer that is reprojected."""
    code = crs.to_authority(min_confidence=100)
    return json.dumps({"crs": ":".join(code) if code else crs.to_wkt(), "wkt": shapely.to_wkt(area, 8)})


def record_coverage(draft: Path, path: Path, layer: str, text: str) -> None:
    """Store it with the draft of `path`."""
    if draft.suffix != ".gpkg":
        draft.with_name(sidecar_of(path).name).write_text(text, "ascii")
        return
    with fiona.open(draft.absolute(), "a", layer=layer) as written:
        written.update_tag_item(ITEM, text)
    # GDAL drops the errors that it meets in closing a file.
    with fiona.open(draft.absolute(), layer=layer) as written:
        if written.get_tag_item(ITEM) != text:
            raise OSError("The examined area was not recorded.")


def read_coverage(source: LayerSource, table: "Table", crs: CRS | None) -> shapely.Geometry | None:
    """The area that was recorded with a layer, in `crs`, or None if there is no record."""
    text, sidecar = table.metadata.get(ITEM), sidecar_of(source)
    if isinstance(source, MemoryLayer):
        text = getattr(source.data, "attrs", {}).get("coverage")
    # Path.is_file raises on a long URL.
    in_sidecar = text is None and os.path.isfile(sidecar)  # noqa: PTH113
    if text is None and not in_sidecar:
        return None
    with reading(sidecar if in_sidecar else source):
        record = json.loads(text or sidecar.read_bytes())
        area = reproject(shapely.from_wkt([record["wkt"]]), CRS(record["crs"]), crs)
        return shapely.make_valid(area, method="structure", keep_collapsed=False)[0]
