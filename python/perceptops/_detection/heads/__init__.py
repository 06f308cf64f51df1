"""Says what a detector's outputs are, from their signature and from what is stated."""
