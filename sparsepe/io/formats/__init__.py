"""One module for each file format. A reader returns a ``Draft``."""
