"""The rewrites of a model, one in each module."""
