"""A register laid over the roofs that were found: how far it lies beside them, and where the two still differ."""
