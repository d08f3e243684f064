"""The response, its noise and linear predictor, and the likelihood that joins them."""
