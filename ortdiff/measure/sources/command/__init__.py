"""Any command or server: measured through the agents in it, or else sampled from outside."""
