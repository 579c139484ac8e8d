"""The views of the default classifier: transformers that each bring out one kind of code."""
