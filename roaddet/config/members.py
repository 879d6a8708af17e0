"""The settings of the networks that a stack or a vote names in `model.members`."""

from roaddet.config.compose import load_settings, options_of
from roaddet.config.train import ModelSettings, TrainSettings
from roaddet.core.errors import UserError


def member_settings(model: ModelSettings) -> dict[str, ModelSettings]:
    """Return the settings of each member that is a name rather than a weights file."""
    names = dict.fromkeys(model.members if "members" in model.family.keys else ())
    return {name: _network_settings(name) for name in names if not name.endswith(".pt")}


def _network_settings(name: str) -> ModelSettings:
    """Return those of `model=NAME`, or of `model=timm model.network=NAME`."""
    has_preset = name in options_of("model")
    keys = [f"model={name}"] if has_preset else ["model=timm", "model.network=unset"]
    settings = load_settings("train", TrainSettings, keys).model
    if settings.task != "classification" or settings.family.is_fitted:
        raise UserError(f"model.members: {name} is not a network that classifies.")
    return settings if has_preset else settings.model_copy(update={"network": name})
