"""Checking that a run is intact and follows its rules, and redacting it so that it still does."""
