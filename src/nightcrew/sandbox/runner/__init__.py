"""The program that is PID 1 in every sandbox.

The worker sends these sources in at start, so they use the standard library of Python 3.8 and
import nothing but each other.
"""
