"""Frozen models shared by the methods. A backbone knows no method."""
