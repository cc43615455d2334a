"""A graph's wiring, frozen and analysed once for all its runs."""
