"""All the code that runs on a target's machine. Over ssh, this package is what is sent.

It imports only itself and the standard library, because patchkit need not be installed there.
`__init__.py` files are not sent, so they contain only a docstring.
"""
