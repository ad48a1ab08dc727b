"""`concilio serve`: the HTTP API and the web app."""
