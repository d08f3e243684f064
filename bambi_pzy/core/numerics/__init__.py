"""Arrays, linear algebra, compilation, and robust location and scale."""
