"""The process that takes jobs from the queue and keeps the system in order."""
