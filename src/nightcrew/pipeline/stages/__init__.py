"""The stages that are the same on GitHub and on a local repository. Each can run twice."""
