"""Programs that the model writes: their sandbox, and the functions that they may call."""
