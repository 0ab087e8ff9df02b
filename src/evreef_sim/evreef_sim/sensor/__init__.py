"""From rendered instants to events."""
