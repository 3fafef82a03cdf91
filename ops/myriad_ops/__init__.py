"""What admins run, and the only place where the layers are wired together."""
