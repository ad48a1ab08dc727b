"""Opening a decision: explaining, comparing, exporting, verifying and redacting stored runs."""
