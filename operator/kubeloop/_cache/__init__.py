"""The shared cache, and the watches that keep it current."""
