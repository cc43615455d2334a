"""Every rule of forks and joins, with no I/O, clock or randomness."""
