"""Layers drawn over their imagery, for `footprint preview`."""
