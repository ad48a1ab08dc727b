"""Drives runs. It knows the domain and the ports, and no provider or database."""
