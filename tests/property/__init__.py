"""Random graphs, run through the public API and compared with models of the contract.

`test_programs` covers nested, structured graphs and every option; `test_dags` covers merges that do
not nest; `test_tangles` covers wirings for which there is no model.

The examples are the same on every run. `GRAPHAI_EXAMPLES=2000` tries more of them, and
`--hypothesis-seed=1` with it tries others.
"""

import pytest

pytest.register_assert_rewrite("tests.property.harness")
