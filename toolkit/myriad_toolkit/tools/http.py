"""A tool that is one HTTP request."""

import asyncio
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import httpx
from pydantic_core import from_json

from myriad.errors import MyriadError, Unavailable
from myriad.urls import host_of
from myriad_toolkit.tools import urls
from myriad_toolkit.tools.protocol import LARGEST_RESULT_BYTES, failed, too_large
from myriad_toolkit.tools.secrets import Secrets
from myriad_toolkit.tools.spec import ToolSpec
from myriad_toolkit.values.json_schemas import Reference
from myriad_toolkit.values.types import ANY, Schema, fields_of, item_of, require_fit, schema_of

_LONGEST_COMPLAINT = 500


async def call(spec: ToolSpec, arguments: Mapping[str, Any], key: str, secrets: Secrets) -> Any:
    host = host_of(spec.http or "")
    try:
        request = _request(spec, arguments, key, secrets)
        # A bare transport follows no redirect, keeps no cookie and uses no proxy.
        async with httpx.AsyncHTTPTransport(verify=await asyncio.to_thread(_tls)) as transport:
            response = await transport.handle_async_request(request)
            text = await _text(response)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise failed(f"The arguments do not fit in a request: {error}") from None
    except httpx.HTTPError as error:
        cause = str(error) or type(error).__name__
        raise Unavailable(f"{host} cannot be reached: {cause}", "TOOL_UNREACHABLE") from None
    if not response.is_success:
        raise _refusal(host, response, secrets.hidden(text))
    return await asyncio.to_thread(_result, text, response, spec)


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _request(
    spec: ToolSpec, arguments: Mapping[str, Any], key: str, secrets: Secrets
) -> httpx.Request:
    template = secrets.in_url(spec.http or "")
    url = httpx.URL(urls.filled(template, arguments))
    in_url = urls.placeholders(template)
    rest = {name: value for name, value in arguments.items() if name not in in_url}
    headers = httpx.Headers({} if spec.method == "GET" else {"Idempotency-Key": key})
    headers.update({"User-Agent": "myriad", "Accept": "application/json, */*"})
    headers.update(secrets.in_values(spec.headers))
    # Compression could hide any size.
    headers["Accept-Encoding"] = "identity"
    if spec.method not in ("GET", "DELETE"):
        return httpx.Request(spec.method, url, headers=headers, json=rest)
    for name, value in rest.items():
        if value is not None and name not in url.params:
            for each in value if isinstance(value, list) else [value]:
                url = url.copy_add_param(name, urls.as_word(each))
    return httpx.Request(spec.method, url, headers=headers)


async def _text(response: httpx.Response) -> str:
    if response.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise failed("The reply is compressed, though it was asked not to be.")
    body = bytearray()
    async for piece in response.aiter_raw():
        body += piece
        if len(body) > LARGEST_RESULT_BYTES:
            raise too_large()
    return body.decode(response.encoding or "utf-8", errors="replace").removeprefix("\ufeff")


def _refusal(host: str, response: httpx.Response, text: str) -> MyriadError:
    status = response.status_code
    if 300 <= status < 400:
        return failed(f"{host} answered {status}, a redirect, which tools do not follow.")
    message = f"{host} answered {status}: {text[:_LONGEST_COMPLAINT].strip() or 'no reason given'}"
    is_passing = status in (429, 502, 503, 504)
    return Unavailable(message, "TOOL_UNREACHABLE") if is_passing else failed(message)


def _result(text: str, response: httpx.Response, spec: ToolSpec) -> Any:
    result, schema = text, schema_of(spec.returns)
    says_json = "json" in response.headers.get("Content-Type", "")
    if says_json or schema.get("type", "string") != "string":
        with suppress(ValueError):
            result = from_json(text, allow_inf_nan=False)
    require_fit(result := _trimmed(result, schema, {}), schema, "The reply")
    return result


def _trimmed(value: Any, schema: Schema, followed: dict[int, Schema]) -> Any:
    """To the fields that `returns` lists. A service adds others, and a model would read them."""
    if not isinstance(value, list | dict):
        return value
    if isinstance(schema, Reference):
        if (key := id(schema.definition)) not in followed:
            followed[key] = ANY
            with suppress(ValueError):  # Checking the reply says what is wrong.
                (followed[key],) = schema.written_out()["allOf"]
        schema = followed[key]
    if not schema:
        return value
    if isinstance(value, list):
        item = item_of(schema)
        return [_trimmed(each, item, followed) for each in value]
    if fields := fields_of(schema):
        kept = (name for name in fields if name in value)
        return {name: _trimmed(value[name], fields[name], followed) for name in kept}
    return value
