"""Past fixes of a repository, replayed and scored."""
