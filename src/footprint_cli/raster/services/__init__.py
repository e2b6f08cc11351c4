"""Imagery from {z}/{x}/{y} URLs, WMTS and WMS."""
