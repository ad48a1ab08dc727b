"""A run's journal: its events, their stored form, and the record that they make. No I/O."""
