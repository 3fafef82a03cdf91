"""Results as CSV, and as one HTML file that needs no script and nothing from outside."""
