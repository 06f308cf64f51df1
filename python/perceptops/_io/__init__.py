"""Reads and writes users' files. A reader raises ValueError with the cause, and knows nothing of flags."""
