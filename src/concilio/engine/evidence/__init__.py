"""What a step's calls are shown of its sources, and what they look up."""
