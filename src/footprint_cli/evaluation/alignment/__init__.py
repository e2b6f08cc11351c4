"""A register's ground plans laid over the roofs that were found: how far apart they lie, and where they differ."""
