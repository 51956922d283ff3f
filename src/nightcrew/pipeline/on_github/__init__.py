"""The parts of the pipeline that only a job on GitHub has."""
