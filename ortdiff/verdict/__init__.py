"""From recordings to a finding. All of it is pure."""
