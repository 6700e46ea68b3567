"""`--model provider:name` as a chat model."""

import os
import re
from importlib import import_module

from langchain_core.language_models import BaseChatModel

# The provider names of LangChain's `init_chat_model`, which itself would need the extra.
_PROVIDERS = {
    "anthropic": ("langchain_anthropic", "ChatAnthropic"),
    "azure_openai": ("langchain_openai", "AzureChatOpenAI"),
    "bedrock_converse": ("langchain_aws", "ChatBedrockConverse"),
    "google_genai": ("langchain_google_genai", "ChatGoogleGenerativeAI"),
    "groq": ("langchain_groq", "ChatGroq"),
    "mistralai": ("langchain_mistralai", "ChatMistralAI"),
    "ollama": ("langchain_ollama", "ChatOllama"),
    "openai": ("langchain_openai", "ChatOpenAI"),
}


def load_model(specification: str) -> BaseChatModel:
    provider, _, name = specification.partition(":")
    if provider not in _PROVIDERS or not name:
        raise ValueError(f"--model takes provider:name, with one of: {', '.join(_PROVIDERS)}.")
    module, class_name = _PROVIDERS[provider]
    try:
        model: BaseChatModel = getattr(import_module(module), class_name)(model=name)
    except ImportError:
        package = module.replace("_", "-")
        raise ValueError(
            f"--model {provider}:... needs the package {package}. Install it."
        ) from None
    except Exception as error:
        raise ValueError(f"Cannot set up {specification}: {without_keys(error)}") from None
    return model


def without_keys(error: Exception) -> str:
    """A provider's error, which may quote the key that it rejected."""
    text = f"{type(error).__name__}: {error}"
    for name, value in os.environ.items():
        if len(value) >= 6 and re.search("KEY|TOKEN|SECRET", name):
            text = text.replace(value, "***")
    return text[:400]
