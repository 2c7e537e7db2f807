"""Tell whether graphnet wrote a file, and replace one without losing anything."""
