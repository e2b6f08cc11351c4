"""Updating a building register."""
