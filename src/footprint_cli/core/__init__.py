"""The values that pass between stages, and the settings with their defaults."""
