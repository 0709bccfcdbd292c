"""What holds a leak in a Java or JavaScript heap, from two dumps by the runtime's own tool."""
