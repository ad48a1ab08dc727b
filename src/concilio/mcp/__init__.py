"""`concilio mcp`: ceremonies for a coding assistant."""
