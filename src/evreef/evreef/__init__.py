"""The evreef command and all that joins the packages."""

__version__ = "0.3.0"
