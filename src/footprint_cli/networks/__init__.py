"""EA-DBFFN and its files. Nothing here imports a GIS library."""
