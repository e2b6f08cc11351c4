"""`footprint apply`."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

from footprint_cli.commands.arguments import takes_options
from footprint_cli.core.inputs import AnyLayer, AnyOutput
from footprint_cli.core.settings import ApplySettings, LayerSettings, OverwriteSetting
from footprint_cli.register.acceptance import read_accepted
from footprint_cli.register.applying import updated_register
from footprint_cli.register.inputs import read_stored
from footprint_cli.register.kinds import CHANGES
from footprint_cli.register.stores import StoredTable, room_to_work
from footprint_cli.util.files import check_not_input
from footprint_cli.vector.destinations import destination_at
from footprint_cli.vector.geodataframes import table_as_frame, with_summary
from footprint_cli.vector.table import Table
from footprint_cli.vector.write import TABLE_SUFFIXES, Destination, check_layer_output

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@dataclass(frozen=True)
class ApplySummary:
    output: str
    buildings: int
    modified: int
    split: int
    merged: int
    new: int
    demolished: int
    not_accepted: int


@takes_options
def apply(
    register: AnyLayer,
    changes: AnyLayer,
    output: AnyOutput | None = None,
    *,
    writing: OverwriteSetting,
    settings: ApplySettings,
    source: LayerSettings,
) -> "ApplySummary | GeoDataFrame":
    """Write a copy of a register with the accepted changes. Without an output it returns that as a GeoDataFrame.

    Example:
        >>> import geopandas
        >>> register = geopandas.read_file("reference.gpkg")[5:]
        >>> found = footprint_cli.changes(register, "reference.gpkg")
        >>> found["accept"] = found.change == "new"
        >>> len(footprint_cli.apply(register, found)) - len(register)
        5

    Args:
        register: The register that was compared.
        changes: The output of `changes`, with `accept` set on the changes to make.
        output: A .gpkg, .shp, .geojson, .fgb or .parquet file, or a PostGIS table's URL.
    """
    destination = destination_at(output) if output else None
    if isinstance(destination, Destination):
        check_not_input(destination.path, [str(register)])
        check_layer_output(destination.path, writing.overwrite, TABLE_SUFFIXES)
    with room_to_work(destination) as (_, spill):
        old = read_stored(register, source.layer, spill, encoding=source.encoding)
        accepted = read_accepted(changes, str(register), old, settings)
        if destination:
            reads = [(register, source.layer), (changes, settings.changes_layer or accepted.table.name)]
            destination.check_tables([old.head.name], writing.overwrite, reads)
        updated = StoredTable(updated_register(str(register), old, accepted, settings.id_field), spill)
        counts = Counter(accepted.kinds.tolist())
        made = {kind: counts[kind] for kind in CHANGES}
        summary = ApplySummary(str(output or ""), len(updated), not_accepted=accepted.others, **made)
        if not destination:
            return with_summary(table_as_frame(Table.joined(list(updated))), summary)
        destination.write_tables([updated], writing.overwrite)
    return summary
