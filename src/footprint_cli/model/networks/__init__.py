"""The torch modules: EA-DBFFN, PolyRoof and their parts."""
