"""From a picture of one roof to its faces."""
