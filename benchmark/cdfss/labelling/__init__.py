"""Labelling a user's own images: `fit` turns references into a state, and `segment` applies states to files."""
