"""The built-in methods, registered through the `cdfss.methods` entry points."""
