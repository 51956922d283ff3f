"""Git mirrors, and what a repository says about itself."""
