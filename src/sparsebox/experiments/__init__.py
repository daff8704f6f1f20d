"""Grids of methods, alphas and seeds."""
