"""The loading modes: how the definition of a found tool reaches the model."""
