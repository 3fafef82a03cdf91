"""What runs where, and when. It proposes, and the kernel commits."""
