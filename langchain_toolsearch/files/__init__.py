"""Tool definitions and test cases from files."""
