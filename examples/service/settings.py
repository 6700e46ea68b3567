"""The service's settings. Each is read from the environment variable of its name in capitals."""

from pathlib import Path

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings


class Settings(BaseSettings, hide_input_in_errors=True):
    chat_model: str
    database_url: SecretStr
    chroma_url: str
    jwt_secret: SecretStr = Field(min_length=32)
    mcp_config: Path = Path("mcp.json")
    name_memo: Path = Path("state/tool-names.json")
    required_servers: list[str] = []
    max_runs: int = Field(default=20, gt=0)
    run_timeout: float = Field(default=300, gt=0)


settings = Settings()  # type: ignore[call-arg]
