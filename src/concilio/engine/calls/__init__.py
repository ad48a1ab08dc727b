"""Calling a model: retries, concurrency, deadlines and the budget."""
