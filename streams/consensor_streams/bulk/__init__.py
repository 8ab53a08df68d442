"""Records and JSON in bulk: bytes in arrays, and the compiled loops that work on them.

Making and freeing a Python object costs more than all that the engine does with a vote. So a
worker's input and output pass as `Texts`, with no object for a record. Importing this takes a
second, and at the very first start about ten, so only the worker and writers of messages do.
"""
