"""What a fit predicts and how it is scored; start at ``predictive.py``."""
