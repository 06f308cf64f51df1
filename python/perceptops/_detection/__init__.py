"""From a detector's outputs to detections: what a head is, how it is told, and what is kept of it."""
