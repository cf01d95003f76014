"""Scripts that run in a process of their own, mostly in the serving interpreter.

They are passed as source text, so they cannot import the rest of patchkit.
"""
