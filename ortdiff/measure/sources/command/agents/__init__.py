"""The probe and the Python agent, in the processes of a command."""
