"""GitHub's API, its CI results and its Markdown."""
