"""From fields to polygons, one group of neighbouring buildings at a time. docs/polygonizer.md describes the steps."""
