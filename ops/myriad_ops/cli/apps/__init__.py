"""Commands about apps, agents and their documents."""
