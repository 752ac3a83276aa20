"""Dividing a step into spans of its lines, timing each, and estimating the step without some of them."""
