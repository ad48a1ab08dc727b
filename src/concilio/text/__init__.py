"""Text from people and models: decoding, measuring and masking it, and the JSON in it."""
