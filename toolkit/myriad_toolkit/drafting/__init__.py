"""First drafts of apps, from a template or from one sentence."""
