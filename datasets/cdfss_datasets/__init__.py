"""The built-in data sets, registered through the `cdfss.datasets` entry points."""
