import pytest

from raysys import UserError
from raysys.config.load import SettingsOverrides
from raysys.config.presets import PRESETS


@pytest.mark.parametrize("preset", [name for name in PRESETS if name.startswith("paper")])
def test_the_paper_presets_have_the_papers_loss_weights(preset):
    fame = SettingsOverrides(preset).resolve().fame
    assert (fame.spine_weight, fame.inspiration_weight, fame.vanguard_weight) == (1, 0.1, 1)


def test_flags_beat_the_file_which_beats_the_preset(tmp_path):
    (tmp_path / "c.yaml").write_text(
        "fame: {steps: 7, dropout: 0.1}\nimpact: {altmetric: {scale: 2}}"
    )
    settings = SettingsOverrides("paper", tmp_path / "c.yaml", {"fame.steps": 9}).resolve()
    assert (settings.fame.steps, settings.fame.dropout, settings.fame.learning_rate) == (
        9,
        0.1,
        1e-4,
    )
    assert (settings.impact.altmetric.scale, settings.impact.altmetric.base) == (2, 4)


def test_stored_settings_hold_until_others_are_named():
    stored = {"embed.model": "mine"}
    assert SettingsOverrides().resolve(stored).embed.model == "mine"
    assert (
        SettingsOverrides(overrides={"embed.model": "other"}).resolve(stored).embed.model == "other"
    )


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        (SettingsOverrides("desktop"), "no preset 'desktop'"),
        (SettingsOverrides(config="nowhere.yaml"), "no settings file"),
        (SettingsOverrides(overrides={"fame.stpes": 1}), "no setting fame.stpes"),
        (SettingsOverrides(overrides={"fame.steps": 0}), "fame.steps cannot be 0"),
        (SettingsOverrides(overrides={"ingest.counted_on": "June"}), "counted_on cannot be 'June'"),
    ],
)
def test_a_bad_choice_is_named(choices, message):
    with pytest.raises(UserError, match=message):
        choices.resolve()
