import numpy as np
import pytest
import shapely

from footprint_cli.evaluation.alignment.differences import combine
from footprint_cli.evaluation.alignment.matches import PlaneLayer, overlay_pairs
from footprint_cli.evaluation.alignment.shifts import uncovered_parts


@pytest.mark.parametrize("seed", range(3))
def test_small_rasters_agree_with_exact_overlays(seed):
    """On shapes with courtyards, several parts, repeated points and rings that start at one point."""
    rng = np.random.default_rng(seed)

    def shapes():
        discs = shapely.buffer(shapely.points(rng.uniform(0, 25, (40, 3, 2))), rng.uniform(4, 10, (40, 3)), quad_segs=2)
        solid = shapely.difference(shapely.union(discs[:, 0], discs[:, 1]), shapely.buffer(discs[:, 2], -3))
        solid[0] = shapely.Polygon([(0, 0), (0, 0), (20, 0), (20, 20), (20, 20), (0, 20), (0, 0), (0, 0)])
        solid[1] = shapely.Polygon([(0, 0), (20, 0), (20, 20), (0, 0), (0, 0)], [[(12, 2), (18, 2), (18, 9)]])
        solid[2] = shapely.Polygon([(0, 0), (20, 0), (20, 20), (0, 20)], [[(0, 0), (6, 16), (16, 6)]])
        solid[3] = shapely.MultiPolygon([shapely.box(-10, 10, 10, 20), shapely.Polygon([(10, 10), (25, 0), (12, -5)])])
        places = [[100.0 * index, 5e5] for index in range(40)]
        return np.array([shapely.affinity.translate(*args) for args in zip(solid, *np.transpose(places), strict=True)])

    first, second, each, still = PlaneLayer(shapes()), PlaneLayer(shapes()), np.arange(40), np.zeros((40, 2))
    exact = shapely.area(shapely.intersection(first.polygons, second.polygons)) / first.areas
    assert overlay_pairs(first, second, each, each, still)[0] / first.areas == pytest.approx(exact, abs=0.04)
    shares, widths = uncovered_parts(first, still, second, still, each).T
    assert 1 - shares == pytest.approx(exact, abs=0.04)
    rests = shapely.difference(first.polygons, second.polygons)
    solid = shapely.area(rests) > 5
    radii = shapely.length(shapely.maximum_inscribed_circle(rests[solid], 0.05))
    assert widths[solid] == pytest.approx(2 * radii, rel=0.1, abs=0.8)


def test_a_line_that_an_overlay_leaves_does_not_break_the_next():
    hook = shapely.Polygon([(1, 0), (3, 0), (3, 3), (0, 3), (0, 2), (2.5, 2), (2.5, 1), (1, 1)])
    house = np.array([shapely.box(0, 0, 2, 2)])
    assert shapely.intersection(house[0], hook).geom_type == "GeometryCollection"
    assert combine(shapely.intersection, house, np.array([0]), np.array([hook]))[0].equals(shapely.box(1, 0, 2, 1))
    assert combine(shapely.intersection, house, np.array([0, 0]), np.array([hook, shapely.Polygon()]))[0].is_empty
