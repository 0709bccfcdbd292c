"""Any command or server, sampled from outside."""
