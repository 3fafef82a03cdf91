"""What the server makes of the steps that a program reports."""
