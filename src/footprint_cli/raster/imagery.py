"""Opening imagery, whether it is files or a tile service."""

from collections.abc import Sequence

from footprint_cli.core.settings import ImagerySettings
from footprint_cli.errors import require
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.raster.remote import service_kind
from footprint_cli.raster.services.focus import Focus


def open_imagery(
    names: Sequence[str], resolution: float | None, settings: ImagerySettings, focus: Focus, skips_errors: bool = False
) -> Mosaic:
    """Files or a tile service as one mosaic. With a resolution, it is on a model's working grid."""
    if not any(map(service_kind, names)):
        require(settings.zoom is None, "--zoom is for tile services.")
        image = Mosaic(names, None, settings, skips_errors=skips_errors)
        for sheet in image.sheets:
            if sheet.is_service and sheet.grid.crs:
                focus.required_area(sheet.path, sheet.grid.outline(), sheet.grid.crs)
        if resolution:
            image.fit_to(resolution)
        return image
    require(len(names) == 1, "Give a tile service by itself, without other imagery.")
    # requests takes a tenth of a second to load.
    from footprint_cli.raster.services.mosaic import ServiceMosaic

    return ServiceMosaic(names[0], resolution, settings, focus)
