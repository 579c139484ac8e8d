"""Interactions in compositional data, and the information capacity of cell signalling."""

__version__ = "0.1.0"
