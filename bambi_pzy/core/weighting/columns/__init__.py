"""The table as it is given: kinds of columns, robust units, ties, and a sample of the rows."""
