"""The `unite` step: every seat lists findings, and all that withstand a challenge are kept."""
