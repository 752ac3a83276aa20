"""The shared analyses that rules put their questions to."""
