"""The one set of types that measuring, verdicts, reports and the API share; their file; and redaction."""
