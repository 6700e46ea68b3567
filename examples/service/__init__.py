"""An example of a FastAPI service. Copy the folder, and run `uvicorn service.app:app`."""
