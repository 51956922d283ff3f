"""Checks, comparison with the base, proof and change policy."""
