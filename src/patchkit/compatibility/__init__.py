"""The compatibility matrix: testing patches against releases, and reporting the results."""
