"""The ceremony file: its model, loading, lint, casting, contracts and estimates."""
