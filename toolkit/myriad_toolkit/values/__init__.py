"""The data that flows between blocks: its types, and the templates that shape it."""
