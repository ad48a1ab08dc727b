"""What the HTTP server, the MCP server and the trigger listener share. No web framework is here."""
