import pytest

from tools.soaking.cases import draw_case
from tools.soaking.trials import try_case


@pytest.mark.parametrize("seed", range(1, 6))
def test_a_random_case_breaks_no_rule(seed):
    assert try_case(draw_case(seed)).breaches == {}
