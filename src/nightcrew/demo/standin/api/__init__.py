"""The REST and GraphQL endpoints, one module a subject."""
