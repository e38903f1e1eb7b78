"""Scenes from files: TOML that names the objects, or a renderer's arrays."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ads6311_core.errors import InputError
from ads6311_core.files import FilePath, open_text, parse_toml
from ads6311_core.model import choices
from ads6311_sim.objects import KINDS, Daylight, check_objects
from ads6311_sim.places import draw_place
from ads6311_sim.rendered import Rendered
from ads6311_sim.scene.bodies import Mount
from ads6311_sim.scene.builtin import SCENES
from ads6311_sim.scene.checked import SceneError
from ads6311_sim.scene.materials import MATERIALS, Surface
from ads6311_sim.scene.shapes import Triangles, check_triangles
from ads6311_sim.scene.world import Material, Part, Scene, Subject

MOST_FILE_BYTES = 4_000_000  # 400 for each object at the limit
_WHOLE = "the scene"
_KEYS = (*Daylight.model_fields, "sensor", "materials", "objects")
_OBJECT = re.compile(r"""^[ \t]*\[\[[ \t]*["']?objects["']?[ \t]*\]\]""", re.MULTILINE)


def find_scene(scene: FilePath | Subject) -> Subject:
    """A built-in scene or `place-N` by name, or the scene in a `.toml` or `.npz` file. A scene is passed through."""
    if not isinstance(scene, str | os.PathLike):
        if not hasattr(scene, "view"):
            raise InputError(f"A {type(scene).__name__} is no scene. Give a name, a file, or what compose() returns.")
        return scene
    if isinstance(scene, str) and scene in SCENES:
        return SCENES[scene]
    if isinstance(scene, str) and (place := re.fullmatch("place-([0-9]{1,19})", scene)):
        return draw_place(int(place[1]))
    path = Path(scene).expanduser()
    if path.suffix.lower() == ".npz":
        return Rendered.load(path)
    if path.suffix.lower() != ".toml":
        raise InputError(
            f"There is no simulated scene {str(scene)!r}. {choices(scene, SCENES)} "
            "Or name a random place, such as place-17, or a .toml or .npz file."
        )
    return load_scene(path)


def load_scene(path: FilePath) -> Scene:
    """Read a TOML scene file. A mistake raises InputError, with its line and its cause."""
    with open_text(path, MOST_FILE_BYTES, "scene file") as file:
        text = file.read()
    return _Reader(Path(path), text).scene()


class _Reader:
    """Turns the tables into objects, and knows where in the text each one stands."""

    def __init__(self, path: Path, text: str) -> None:
        self._path, self._text = path, text
        self._starts = [match.start() for match in _OBJECT.finditer(text)]

    def scene(self) -> Scene:
        with self._place(_WHOLE, 0):
            check_objects(len(self._starts))  # before the text is parsed
        tables = parse_toml(self._text, self._path, "Correct it there.")
        with self._place(_WHOLE, 0):
            for key in tables:
                if key not in _KEYS:
                    raise SceneError(f"There is no key {key!r}. {choices(key, _KEYS)}", key)
            light = Daylight(**{key: tables[key] for key in tables.keys() & Daylight.model_fields.keys()})
            sensor, materials, objects = _table(tables, "sensor"), _table(tables, "materials"), tables.get("objects")
            if not (isinstance(objects, list) and all(isinstance(each, dict) for each in objects)):
                raise SceneError("It has no list of objects. Begin each with the line [[objects]].", "objects")
            check_objects(len(objects))
        with self._place("the sensor", self._find("sensor", 0)):
            track = Mount(**sensor).track()
        own = {}
        for name in materials:
            with self._place(f"material {name!r}", self._find(name, self._find("materials", 0) or 0)):
                own[name] = Surface(**_table(materials, name)).material()
        parts: list[Part] = []
        meshes: set[Triangles] = set()
        for index, table in enumerate(objects):
            what = f"object {index + 1}" + (f" ({table['name']!r})" if "name" in table else "")
            start, end = (
                [*self._starts[index : index + 2], None][:2] if len(self._starts) == len(objects) else (None, None)
            )
            with self._place(what, start, end):
                parts += self._parts(table, own)
                if isinstance(parts[-1].shape, Triangles) and parts[-1].shape not in meshes:
                    meshes.add(parts[-1].shape)
                    check_triangles(sum(mesh.count for mesh in meshes))
        return light.scene(parts, track)

    def _parts(self, table: dict[str, Any], own: dict[str, Material]) -> list[Part]:
        values = dict(table)
        kind = values.pop("kind", None)
        if kind is None:
            raise SceneError(f"kind is missing. Add one of: {', '.join(KINDS)}.")
        if not isinstance(kind, str) or kind not in KINDS:
            raise SceneError(f"There is no kind {kind!r}. {choices(kind, KINDS)}", "kind")
        if isinstance(name := values.get("material"), str):
            if name not in (known := {**MATERIALS, **own}):
                raise SceneError(f"There is no material {name!r}. {choices(name, known)}", "material")
            values["material"] = known[name]
        if isinstance(values.get("file"), str):
            values["file"] = self._path.parent / Path(values["file"]).expanduser()
        return KINDS[kind](**values).parts()

    def _find(self, key: str, start: int, end: int | None = None, skip: int = 0) -> int | None:
        """Where a key or a table of that name stands, after `skip` other lines that have it. Comments do not count."""
        pattern = re.compile(rf"""^(?:[^#\n]*?[\s.,{{\[])??["']?({re.escape(key)})["']?[ \t]*[=.\]]""", re.MULTILINE)
        matches = pattern.finditer(self._text, self._text.rfind("\n", 0, start) + 1, end or len(self._text))
        return max((match.start(1) for match in itertools.islice(matches, skip + 1)), default=None)

    @contextlib.contextmanager
    def _place(self, what: str, start: int | None, end: int | None = None) -> Iterator[None]:
        """Tell of a mistake with the line of its key, or else the line that its table starts on."""
        try:
            yield
        except InputError as error:
            key, skip = (error.key, error.skip) if isinstance(error, SceneError) else (None, 0)
            at = self._find(key, start, end, skip) if key and start is not None else None
            if at is None and what != _WHOLE:
                at = start
            line = "" if at is None else f", line {self._text.count(chr(10), 0, at) + 1}"
            raise InputError(f"{self._path}{line}, in {what}: {error}") from error


def _table(tables: dict[str, Any], key: str) -> dict[str, Any]:
    table = tables.get(key, {})
    if not isinstance(table, dict):
        raise SceneError(f"{key} must be one table. Write its keys below a line in single brackets.", key)
    return table
