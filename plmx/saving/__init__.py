"""The model file: objects <-> records <-> JSON and arrays <-> bytes."""
