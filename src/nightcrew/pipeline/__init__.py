"""The stages of a job, and the reporter that tells people about it."""
