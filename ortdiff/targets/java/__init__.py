"""Java targets: source files and Maven projects."""
