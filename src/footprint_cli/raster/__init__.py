"""Reading imagery on a working grid."""
