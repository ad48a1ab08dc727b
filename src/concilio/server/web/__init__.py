"""The web app: pages and forms, which work without scripts."""
