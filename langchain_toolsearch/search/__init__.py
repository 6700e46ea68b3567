"""What a thread may find, see and run. Nothing here imports LangGraph."""
