"""Providers' rules, as their documents, SDKs and users' reports give them, for a `Provider`.

Each is a function from a request's body to a refusal, or to None. Qianfan's wording is assumed.
"""

from tests.ops.serving.provider import USAGE, chunk, completion

LIMITS = {"max_tokens", "max_completion_tokens"}


def refusal(message, param=None, code=None, status=400):
    error = {"message": message, "type": "invalid_request_error", "param": param, "code": code}
    return status, {"error": error}


def openai(body):
    if body.keys() >= LIMITS:
        both = "'max_tokens' and 'max_completion_tokens' at the same time is not supported."
        return refusal(f"Setting {both}", "max_tokens", "invalid_parameter_combination")
    if "reasoning_effort" in body:
        return refusal("Unrecognized request argument supplied: reasoning_effort")
    return None


def openai_reasoning(body):
    if "max_tokens" in body:
        words = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead"
        return refusal(f"Unsupported parameter: {words}.", "max_tokens", "unsupported_parameter")
    if (given := body.get("temperature", 1)) != 1:
        words = f"does not support {given} with this model. Only the default (1) value is supported"
        return refusal(f"Unsupported value: 'temperature' {words}.", "temperature")
    return None


def qianfan(body):
    """It passes over `max_tokens` in silence."""
    if not 0 < body.get("temperature", 0.8) <= 1:
        return 400, {
            "error": {"code": "invalid_argument", "msg": "参数temperature的范围是(0, 1.0]"}
        }
    return None


def qianfan_as_success(body):
    if qianfan(body):
        return 200, {"error_code": 336003, "error_msg": "temperature must be in (0, 1.0]"}
    return None


def deepseek(body):
    """It passes over `max_completion_tokens` in silence."""
    if body.get("max_tokens", 1) > 8192:
        return refusal("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]")
    if any("tool_calls" in each and "reasoning_content" not in each for each in body["messages"]):
        return refusal(
            "The `reasoning_content` in the thinking mode must be passed back to the API."
        )
    return None


def mistral(body):
    paths = [["body", name] for name in body.keys() & {"max_completion_tokens", "top_k"}]
    for at, message in enumerate(body["messages"]):
        unknown = message.keys() - {"role", "content", "tool_calls", "tool_call_id"}
        paths += [["body", "messages", at, message["role"], name] for name in unknown]
    problems = [{"loc": path, "msg": "Extra inputs are not permitted"} for path in paths]
    return (422, {"object": "error", "message": {"detail": problems}}) if problems else None


def behind_a_silent_proxy(rules):
    return lambda body: rules(body) and (400, b"Bad Request")


def behind_a_wrapping_proxy(rules):
    def wrapped(body):
        refused = rules(body)
        return refused and refusal(f"Error from provider: {refused[1]}", status=500)

    return wrapped


def obeying(rules, text="Hello there"):
    """An `answer` that says `text` to whatever the rules let through."""

    def answer(body):
        events = [chunk(content=text), chunk("stop"), {"choices": [], "usage": USAGE}, b"[DONE]"]
        return rules(body) or (200, events if body.get("stream") else completion(content=text))

    return answer
