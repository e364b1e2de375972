"""The compiler: a model as a module that needs no engine, and gives the same bits."""
