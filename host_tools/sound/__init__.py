"""Sound: the front end that turns a frame of samples into features."""
