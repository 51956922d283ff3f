"""Nightcrew turns GitHub issues into pull requests that come with proof."""
