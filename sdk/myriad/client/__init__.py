"""The SDK's clients. Each method is written once, and the two differ only in how they wait."""
