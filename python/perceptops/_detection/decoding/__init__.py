"""Turns a described head's values into detections in the picture's pixels."""
