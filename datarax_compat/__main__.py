"""`python -m datarax_compat` is the `datarax-compat` command."""

from datarax_compat._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
