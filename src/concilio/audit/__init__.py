"""Reading a record: explaining, comparing and exporting runs, and statistics over many."""
