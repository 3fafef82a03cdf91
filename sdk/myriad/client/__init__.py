"""The SDK's clients. `calls` says what to send; the two clients differ only in how they wait."""
