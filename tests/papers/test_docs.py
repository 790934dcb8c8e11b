import re
from pathlib import Path


def test_the_examples_of_the_parts_run():
    page = (Path(__file__).parents[2] / "docs" / "papers.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", page.split("## The parts")[1], re.DOTALL)
    assert len(examples) == 3
    exec("\n".join(examples), {})
