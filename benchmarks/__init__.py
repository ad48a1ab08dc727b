"""Measurements. Run each as `python -m benchmarks.NAME`; none is a test."""
