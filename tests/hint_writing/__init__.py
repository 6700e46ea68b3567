"""Scripted replies that stand in for a model which writes hints and cases."""

import json

from langchain_toolsearch.scripted import ScriptedModel


def shown(text):
    """Return the tools that a request's text shows to the model."""
    return [json.loads(line) for line in text.split("\n")]


def entry(tool):
    about = tool.get("description", tool["name"]).rstrip(".")
    if "taken" in tool:
        return {"requests": [f"{about} before noon on Friday", f"My aunt asks: {about} in Paris"]}
    requests = [f"{about} now", f"{about} for me quickly", f"Help me out and {about} today"]
    return {"summary": f"Does: {about}", "keywords": [f"{tool['name']} word"], "requests": requests}


def answer(text):
    return json.dumps({tool["name"]: entry(tool) for tool in shown(text)})


def writes(request):
    return answer(request.messages[-1].text)


def scripted(*first, then=writes):
    return ScriptedModel(replies=[*first, *[then] * 200])


def asked(model):
    """Return the names in each batch that the model was asked about."""
    return [[tool["name"] for tool in shown(each.messages[-1].text)] for each in model.requests]
