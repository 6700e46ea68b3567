"""Finds the provider clients inside a wrapped chat model.

Two private methods are used, because LangChain has no public ones for the same job:
`_ConfigurableModel._model` and `BaseChatOpenAI._use_responses_api`.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from langchain_core.runnables import RunnableBinding, RunnableWithFallbacks, ensure_config
from langchain_core.runnables.configurable import DynamicRunnable, RunnableConfigurableFields

from ...tools.providers import Client

_NAME_FIELDS = ("model", "model_name", "model_id", "base_model_id")


def clients_of(model: Any, settings: Mapping[str, Any]) -> Iterator[Client]:
    """Yield each client that may answer for `model`. `settings` are the call's keywords.

    `bind_tools` forgets what `bind` or the run's config has chosen, unless `with_config` fixed the
    choice. That may change, so in such a case both the default and the choice are yielded.
    """
    classes = _class_names(model.__class__)
    if "BaseChatModel" in classes:
        yield _client(model, settings)
    elif isinstance(model, RunnableWithFallbacks):
        for each in model.runnables:
            yield from clients_of(each, settings)
    elif isinstance(model, RunnableBinding):
        yield from clients_of(model.bound, settings)
        if _names(model.kwargs):
            yield from clients_of(model.bound, {**model.kwargs, **settings})
    elif isinstance(model, DynamicRunnable):
        chosen, _ = model.prepare(ensure_config())
        if not model.config:
            yield from clients_of(model.default, settings)
        # `configurable_fields` copies the default's profile, even if it changes the model's name.
        is_copy = isinstance(model, RunnableConfigurableFields)
        is_stale = is_copy and _names(vars(chosen)) != _names(vars(model.default))
        for client in clients_of(chosen, settings):
            yield client._replace(profile={}) if is_stale else client
    elif "_ConfigurableModel" in classes:
        yield from clients_of(model._model(ensure_config()), settings)
    else:
        yield _client(model, settings)


def _client(model: Any, settings: Mapping[str, Any]) -> Client:
    classes, fields = _class_names(model.__class__), getattr(model, "__dict__", {})
    names, profile = _names(fields), fields.get("profile") or {}
    if (asked := _names(settings)) and not set(asked) <= set(names):
        names, profile = asked, {}
    # The ARN of an inference profile does not say which model it stands for.
    is_opaque = bool(names) and all("application-inference-profile" in name for name in names)
    if is_opaque and ("ChatAnthropic" in classes or fields.get("provider") == "anthropic"):
        names = ("claude",)
    responses = "BaseChatOpenAI" in classes and bool(model._use_responses_api({"tools": [{}]}))
    return Client(classes, names, profile, responses, responses and model.output_version != "v0")


def _names(fields: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(name for key in _NAME_FIELDS if isinstance(name := fields.get(key), str))


@lru_cache
def _class_names(kind: Any) -> tuple[str, ...]:
    return tuple(each.__name__ for each in kind.__mro__)
