"""Finds a link's config by its `kind`, and opens the link.

Another package adds a kind through an entry point in the group `ads6311.links`. Its name is the kind, and its object a
subclass of ControlConfig, DataConfig or UartConfig.
"""

from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Annotated, TypeVar

from pydantic import BeforeValidator, SerializeAsAny

from ads6311_core.errors import SettingsError
from ads6311_drivers.clock import Clock, SystemClock
from ads6311_drivers.links import ControlLink, DataLink, UartLink
from ads6311_drivers.links import config as configs
from ads6311_drivers.links.config import ControlConfig, DataConfig, LinkConfig, UartConfig

PLUGIN_GROUP = "ads6311.links"
BUILT_IN: dict[str, type[LinkConfig]] = {
    model.model_fields["kind"].default: model
    for model in (
        configs.UsbIssConfig,
        configs.SpidevConfig,
        configs.I2cDevConfig,
        configs.VendorIoctlConfig,
        configs.ShellConfig,
        configs.ByteStreamConfig,
        configs.UvcConfig,
        configs.V4l2Config,
        configs.SerialUartConfig,
    )
}
_ROLES: dict[type, str] = {ControlConfig: "control", DataConfig: "data", UartConfig: "UART"}

_Config = TypeVar("_Config", bound=LinkConfig)


def parse(role: type[_Config], table: object) -> _Config:
    """The config that a rig file's table describes. `role` is ControlConfig, DataConfig or UartConfig."""
    if isinstance(table, role):
        return table
    if not isinstance(table, Mapping):
        raise SettingsError(f"{table!r} describes no {_ROLES[role]} link. Give a table with a kind: {_kinds(role)}.")
    kind = table.get("kind", "serial" if role is UartConfig else None)
    if not isinstance(kind, str):
        raise SettingsError(f"The {_ROLES[role]} link names no kind. Add one of: {_kinds(role)}.")
    model = BUILT_IN.get(kind) or _plugin(kind)
    if not (isinstance(model, type) and issubclass(model, role)):
        raise SettingsError(f"There is no {_ROLES[role]} link of kind {kind!r}. Choose from: {_kinds(role)}.")
    needed = [name for name, field in model.model_fields.items() if field.is_required() and name != "kind"]
    if (missing := [name for name in needed if name not in table]) and table.keys() <= model.model_fields.keys():
        raise SettingsError(f"The {kind} link has no {' or '.join(missing)}. Add that to its table.")
    return model.model_validate({**table, "kind": kind})


# For the fields of a model, such as a rig: each takes a table or a config.
AnyControl = Annotated[SerializeAsAny[ControlConfig], BeforeValidator(lambda table: parse(ControlConfig, table))]
AnyData = Annotated[SerializeAsAny[DataConfig], BeforeValidator(lambda table: parse(DataConfig, table))]
AnyUart = Annotated[SerializeAsAny[UartConfig], BeforeValidator(lambda table: parse(UartConfig, table))]


def open_control(config: ControlConfig, clock: Clock | None = None) -> ControlLink:
    """Nothing is sent to the module itself. Like the two below, it raises UnpluggedError if the device is absent."""
    return config.open(clock or SystemClock())


def open_data(config: DataConfig, clock: Clock | None = None) -> DataLink:
    return config.open(clock or SystemClock())


def open_uart(config: UartConfig, clock: Clock | None = None) -> UartLink:
    return config.open(clock or SystemClock())


def _plugin(kind: str) -> object:
    """Only the plugin that is asked for is loaded, so a broken one harms no other rig."""
    for entry in entry_points(group=PLUGIN_GROUP, name=kind):
        try:
            return entry.load()
        except Exception as error:
            raise SettingsError(
                f"The plugin for {kind!r} links ({entry.value}) cannot be loaded: {error}. Install it again."
            ) from error
    return None


def _kinds(role: type) -> str:
    ours = [kind for kind, model in BUILT_IN.items() if issubclass(model, role)]
    return ", ".join([*ours, *(f"{name} (a plugin)" for name in sorted(entry_points(group=PLUGIN_GROUP).names))])
