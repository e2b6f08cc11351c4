"""The shallow models: ensembles of trees that classify single pixels.

From "Precision in Building Extraction: Comparing Shallow and Deep Models using LiDAR Data".
"""
