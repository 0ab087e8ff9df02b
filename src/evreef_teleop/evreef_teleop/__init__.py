"""Joystick or autopilot to thruster setpoints."""
