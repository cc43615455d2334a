"""Times graphai beside its peers and plain asyncio. Run `python -m benchmarks --help`."""
