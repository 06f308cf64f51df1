"""Reading, building and writing models."""
