"""`sweep` and `threshold`: choosing spec-disable's threshold on a running SGLang server."""
