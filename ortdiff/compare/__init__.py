"""From judged cells to transitions, fix claims and advice. All of it is pure."""
