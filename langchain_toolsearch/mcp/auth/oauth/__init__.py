"""OAuth: the `login` flow, and storing and refreshing the tokens that it gets."""
