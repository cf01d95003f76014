"""The matrix: patches against releases, and its reports."""
