"""Find code with `ast`, and change it with a libcst transformer that sees only that fragment.

libcst is slow to import. So that loading a patch does not wait for it, `fragment`, `transformers`
and `commas` are imported inside the functions that make a change.
"""
