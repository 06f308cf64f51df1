"""Runs a detector on frames, on the CPU or a GPU."""
