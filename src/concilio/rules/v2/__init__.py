"""Version 2 of the rules: a council decides between positions, not wordings."""
