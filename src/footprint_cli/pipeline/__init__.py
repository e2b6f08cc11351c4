"""From imagery to a layer, block by block."""
