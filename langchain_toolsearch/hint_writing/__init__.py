"""Search hints and test cases that a chat model writes."""
