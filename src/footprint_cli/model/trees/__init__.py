"""The shallow models: ensembles of trees that classify single pixels."""
