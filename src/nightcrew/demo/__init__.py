"""A local GitHub, a scripted model and a sample repository, for the demo and the tests."""
