"""How far a row's predictors lie from the others', whatever its response."""
