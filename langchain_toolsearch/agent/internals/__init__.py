"""All code that uses the private parts of LangGraph or LangChain."""
