"""Finding trees and the interpreters that serve them, and reading them."""
