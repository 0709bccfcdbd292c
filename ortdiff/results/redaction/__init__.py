"""Takes secrets and private folders out of text, and leaves all else as it is."""

from ortdiff.results.redaction.secrets import scrubbed, without_credentials, without_secret_arguments

__all__ = ["scrubbed", "without_credentials", "without_secret_arguments"]
