"""The model's loop, its tools and its budget."""
