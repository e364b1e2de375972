"""Board code that the compiler copies into the modules that it writes. See copying.py.

It uses the module's globals, and constants in capitals that the compiler fills in. A learner must
fit 12 KB of RAM, and each name and message takes some of that.
"""
