import pytest

from langchain_toolsearch.provider_errors import without_keys

from .providers.loopback import Loopback


@pytest.mark.parametrize(
    ("name", "value", "quoted"),
    [
        ("ACME_API_KEY", "sk-123456", "sk-123456"),
        ("ACME_KEY", "onlylettersinthiskey", "onlylettersinthiskey"),
        ("ACME_TOKEN", "ab/cd+ef", "ab%2Fcd%2Bef"),
        ("ACME_URL", "https://me:hunter22@example.com", "hunter22"),
    ],
)
def test_a_providers_error_does_not_show_a_secret_from_the_environment(
    monkeypatch, name, value, quoted
):
    monkeypatch.setenv(name, value)
    assert without_keys(ValueError(f"{quoted} is wrong")) == "ValueError: *** is wrong"


def test_a_providers_error_keeps_a_setting_that_is_no_secret(monkeypatch):
    monkeypatch.setenv("ACME_REGION", "eu-west-1")
    assert without_keys(ValueError("not in eu-west-1")) == "ValueError: not in eu-west-1"


@pytest.mark.parametrize(
    ("provider", "options"),
    [
        ("openai", {"api_key": "hunter22"}),
        ("openai", {"default_headers": {"X-Api-Key": "hunter22"}}),
        ("anthropic", {"api_key": "hunter22"}),
        ("gemini", {"api_key": "hunter22"}),
        ("ollama", {"client_kwargs": {"headers": {"Authorization": "Bearer hunter22"}}}),
    ],
)
def test_a_providers_error_does_not_show_a_key_that_was_passed_to_the_model(provider, options):
    with Loopback(provider, [], **options) as api:
        for model in (api.model, api.model.with_retry().with_fallbacks([])):
            assert (
                without_keys(ValueError("hunter22 is wrong"), model) == "ValueError: *** is wrong"
            )
