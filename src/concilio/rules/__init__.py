"""How proposals are paired and ranked, and which transition is taken."""
