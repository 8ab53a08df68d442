"""`python -m consensor`."""

from consensor.cli import main

if __name__ == "__main__":
    main(prog_name="consensor")
