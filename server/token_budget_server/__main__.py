"""`python -m token_budget_server` is the `token-budget` command."""

import sys

from token_budget_server.cli.main import main

sys.exit(main())
