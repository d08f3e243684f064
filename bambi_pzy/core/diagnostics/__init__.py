"""Checks and measures of a finished fit."""
