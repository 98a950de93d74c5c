"""``python -m talweg`` is the command ``talweg``."""

from talweg.cli.main import main

main(prog_name="talweg")
