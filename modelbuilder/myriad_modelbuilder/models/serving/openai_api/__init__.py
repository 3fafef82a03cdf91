"""The gateway on the HTTP port, in the words of OpenAI's API."""
