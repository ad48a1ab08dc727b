"""Adapters for the `Model` and `Executor` ports."""
