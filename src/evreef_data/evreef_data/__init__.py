"""Events, poses, cameras, sequences and pictures."""
