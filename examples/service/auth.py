"""Says who sent a request. Replace it with your app's own sign-in."""

from typing import Annotated

import jwt
from fastapi import Depends, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from .settings import settings


async def current_user(
    bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())],
) -> str:
    """Return the subject of the request's JSON Web Token, which must be signed and unexpired."""
    secret = settings.jwt_secret.get_secret_value()
    try:
        claims = jwt.decode(bearer.credentials, secret, ["HS256"], {"require": ["sub", "exp"]})
    except jwt.InvalidTokenError:
        raise HTTPException(401, "Sign in again.", {"WWW-Authenticate": "Bearer"}) from None
    return str(claims["sub"])
