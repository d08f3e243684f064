"""From a design and a response to the weights of the rows."""
