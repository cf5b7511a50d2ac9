"""Processes that run the user's own Python.

On Linux they are forks of the user's process, as torch's are, since data code relies on what a fork inherits:
globals, plugins, open files, memory maps, shared memory, signal handlers and the rank.
"""
