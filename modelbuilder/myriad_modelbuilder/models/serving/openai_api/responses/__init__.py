"""The Responses API, which is translated to and from a chat."""
