"""The `delegate` step: briefs for workers, a check at the door, and a join."""
