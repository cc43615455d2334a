"""Runs a plan in this process. It owns tasks, timers and threads, and knows no graph rules."""
