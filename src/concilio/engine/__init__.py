"""Drives runs. It reaches models and stores only through the ports."""
