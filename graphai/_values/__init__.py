"""What a path sees and writes: copies, reducers, conflicts and schemas."""
