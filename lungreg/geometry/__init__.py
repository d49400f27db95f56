"""Grids, scans, clouds and fields.

World coordinates are LPS mm. Arrays are (z, y, x) and points are (x, y, z). A field maps fixed to moving.
"""
