"""From an image of one roof to its faces."""
