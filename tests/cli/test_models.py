import pytest

from langchain_toolsearch.cli.models import without_keys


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
