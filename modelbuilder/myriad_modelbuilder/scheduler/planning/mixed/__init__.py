"""Training across pools of different chips, with uneven batch shares or uneven stages."""
