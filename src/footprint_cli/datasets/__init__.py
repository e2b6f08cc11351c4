"""Labelled imagery: one file a layout."""
