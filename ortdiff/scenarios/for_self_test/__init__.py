"""The programs that `doctor --self-test` measures. They run on Python 3.8, with the stdlib alone."""
