# Build it in the repository's folder: docker build --file examples/service/Dockerfile .
FROM python:3.12-slim
COPY pyproject.toml README.md LICENSE examples/service/requirements.txt /src/
COPY langchain_toolsearch /src/langchain_toolsearch
RUN pip install --no-cache-dir "/src[langchain]" --requirement /src/requirements.txt

RUN useradd --create-home app
USER app
WORKDIR /home/app
RUN langchain-toolsearch download && mkdir state
COPY examples/service service
CMD ["uvicorn", "service.app:app", "--host", "0.0.0.0", "--workers", "2"]
