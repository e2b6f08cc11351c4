"""Scoring layers against a reference, and finding what changed between two."""
