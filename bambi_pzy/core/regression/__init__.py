"""The columns of a regression, and least-squares, median and MM fits on them."""
