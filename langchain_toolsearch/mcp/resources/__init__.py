"""The resources and prompts of servers, for the model and for the application."""
