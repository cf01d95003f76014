"""Find syntax with `ast`, hand libcst only that piece, and splice the result back."""
