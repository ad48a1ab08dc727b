"""What a ceremony, a journal and a record are, and the rules over them. No I/O."""
