"""Which words count as names that an agent may need."""

import numpy as np
import pytest

from token_budget.selection.joined import JoinedTexts
from token_budget.strategies.distill.names import find_names


def names_in(*texts):
    names = find_names(JoinedTexts(texts), np.arange(len(texts)))
    return [{names.spellings[name] for name in names.ids[names.holders == number]} for number in range(len(texts))]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Plain words, well-known ones, SHOUTING and 1234567 hold none.", set()),
        ("", set()),
        ("...... ------ //////", set()),
        ("先调用applyRate再看 sha256。", {"applyRate", "sha256"}),
        ("Set self.max_size.", {"self.max_size", "max_size"}),
        ("run --dry_run", {"dry_run"}),
        ("../app/billing/tax_rates.py", {"app/billing/tax_rates.py", "app/billing", "tax_rates.py", "tax_rates"}),
    ],
)
def test_names_are_paths_and_identifiers_with_their_parts(text, names):
    assert names_in(text) == [names]


def test_a_path_holds_an_end_of_it_that_is_used_alone():
    whole, _ = names_in("/srv/shop/billing/tax.py", "billing/tax.py")
    assert "billing/tax.py" in whole
    assert "shop/billing/tax.py" not in whole
