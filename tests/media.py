"""Images and files, as MCP content and as LangChain's blocks."""

import base64
import io

from PIL import Image

PDF = b"%PDF-1.4 %%EOF"


def encoded(data):
    return base64.b64encode(data).decode()


def pixels(kind="PNG", size=(4, 4)):
    Image.new("RGB", size).save(file := io.BytesIO(), kind)
    return file.getvalue()


def image(kind="PNG", size=(4, 4), stated="image/png", cut=None):
    return {"type": "image", "data": encoded(pixels(kind, size)[:cut]), "mimeType": stated}


def blob(data, mime):
    resource = {"uri": "demo://blob", "blob": encoded(data), "mimeType": mime}
    return {"type": "resource", "resource": resource}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def image_block(size=(4, 4), cut=None):
    return {"type": "image", "base64": image(size=size, cut=cut)["data"], "mime_type": "image/png"}
