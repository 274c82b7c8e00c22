"""Experiments: runs over conditions, parameter grids and seeds, with their statistics, plots and reports."""
