"""The only way out of a sandbox: an HTTPS proxy in the worker that lets reads through."""
