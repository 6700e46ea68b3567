"""Loading the models that `--model` and `--embeddings` name as `provider:name`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..provider_errors import without_keys

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings
    from langchain_core.language_models import BaseChatModel

# These are the provider names of `init_chat_model`, which needs the optional `langchain` package.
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
_EMBEDDINGS = {
    "azure_openai": ("langchain_openai", "AzureOpenAIEmbeddings"),
    "google_genai": ("langchain_google_genai", "GoogleGenerativeAIEmbeddings"),
    "huggingface": ("langchain_huggingface", "HuggingFaceEmbeddings"),
    "local": ("langchain_toolsearch", "LocalEmbeddings"),
    "mistralai": ("langchain_mistralai", "MistralAIEmbeddings"),
    "ollama": ("langchain_ollama", "OllamaEmbeddings"),
    "openai": ("langchain_openai", "OpenAIEmbeddings"),
}


def load_model(specification: str) -> "BaseChatModel":
    model: BaseChatModel = _load("--model", specification, _PROVIDERS)
    return model


def load_embeddings(specification: str) -> "Embeddings":
    model: Embeddings = _load("--embeddings", specification, _EMBEDDINGS)
    return model


def _load(option: str, specification: str, providers: dict[str, tuple[str, str]]) -> Any:
    provider, _, name = specification.partition(":")
    if provider not in providers or not name:
        raise ValueError(f"{option} takes provider:name, with one of: {', '.join(providers)}.")
    module, class_name = providers[provider]
    try:
        return getattr(import_module(module), class_name)(model=name)
    except ImportError:
        package = module.replace("_", "-") + ("[full]" if provider == "huggingface" else "")
        raise ValueError(
            f"{option} {provider}:... needs the package {package}. Install it."
        ) from None
    except Exception as error:
        raise ValueError(f"Cannot set up {specification}: {without_keys(error)}") from None
