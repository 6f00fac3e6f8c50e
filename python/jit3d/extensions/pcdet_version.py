"""`pcdet.version`, which OpenPCDet's setup.py writes as it builds the extensions."""

__version__ = "0.6.0"
