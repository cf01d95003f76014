"""The code that touches a target: the only code that writes to one, or runs in its interpreter.

Standard library only, because patchkit need not be installed in the serving environment.
"""
