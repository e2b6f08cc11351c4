"""Roof faces from imagery or heights, and the solids under them."""
