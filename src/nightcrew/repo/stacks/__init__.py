"""What Nightcrew knows about each stack, as tables."""
