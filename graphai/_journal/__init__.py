"""What a durable run writes down, and how it reads that back. It knows nothing of tasks."""
