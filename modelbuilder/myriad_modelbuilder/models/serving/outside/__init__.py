"""Engines that are programs of their own, and speak OpenAI's API."""
