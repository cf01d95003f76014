"""Choosing spec-disable's threshold on a running SGLang server."""
