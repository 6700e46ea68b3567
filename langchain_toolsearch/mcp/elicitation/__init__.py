"""Elicitation, in which a server asks the person for input during a call."""
