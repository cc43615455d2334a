"""Reads a stored run without its graph, and writes it as one HTML page."""
