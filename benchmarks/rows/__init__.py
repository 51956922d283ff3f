"""One module for each thing measured. Each has `async def measure(bench)`."""
