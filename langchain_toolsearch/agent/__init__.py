"""What a thread may see and run, and the three ways into an agent."""
