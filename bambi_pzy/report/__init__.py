"""The summary of a fit: what it holds, and how it is shown."""
