"""What changes in the weights, the relative scale and the power when a quantile is fitted."""
