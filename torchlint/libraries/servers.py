"""Flask, FastAPI, Django REST framework, BentoML and Modal."""

from torchlint.libraries.library import Library, words

LIBRARY = Library(
    packages=words("flask fastapi rest_framework bentoml modal"),
    handler_decorators=words(
        "route get post put patch delete websocket api api_route endpoint fastapi_endpoint api_view"
    ),
)
