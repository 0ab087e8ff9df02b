"""Events from a video or a folder of frames."""
