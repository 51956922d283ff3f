"""The records in SQL, and the queue in Redis."""
