"""Comparing families and formulas by how well they predict."""
