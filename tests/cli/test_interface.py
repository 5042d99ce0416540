"""What a release offered is still offered. The list is never made again."""

from pathlib import Path

from tests.cli.interface import facts


def test_released_flags_settings_routes_and_python_names_remain():
    released = Path(__file__).with_name("interface-a272c20.txt").read_text().splitlines()
    assert sorted(set(released) - set(facts())) == []
