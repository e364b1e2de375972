"""Board code that the compiler copies into the modules that it writes."""
