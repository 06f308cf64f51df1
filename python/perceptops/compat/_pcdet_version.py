"""`pcdet.version`, which a checkout lacks until its extensions are built."""

__all__ = ["__version__"]

__version__ = "0+unbuilt"
