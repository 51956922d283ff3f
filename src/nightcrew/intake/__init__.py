"""Turns events and commands into authorised requests."""
