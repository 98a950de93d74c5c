"""The ``talweg`` command."""
