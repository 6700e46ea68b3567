"""`python -m langchain_toolsearch`, for when the scripts folder is not on the PATH."""

from .cli import main

main()
