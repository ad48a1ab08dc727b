"""Stores and exports that a release wrote. Every later build must open them, so none is edited."""
