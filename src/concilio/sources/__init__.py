"""Documents and folders, read as the text that seats are given."""
