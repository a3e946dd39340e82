"""The user's code and a result folder: its digests, its copy, and loading it again.

A folder may come from anybody, so nothing that it says makes code trusted. Without the user's word,
only registered policies and payoffs are loaded, and the user's own files while they are unchanged.
"""

import ast
import contextlib
import hashlib
import os
import platform
import re
import sys
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypedDict

from fccma2b_env.evaluation import user_code, user_files
from fccma2b_env.policy import registry
from fccma2b_env.problem import payoff_setting
from fccma2b_env.problem.problem import Problem
from fccma2b_env.studies import store
from fccma2b_env.studies.policy_specs import PolicySpec, new_policy_spec
from fccma2b_env.studies.study_plan import StudyPlan

_MAIN = "__main__"
_COPIED_SCRIPT = "__script__"  # a name under which the script can be imported


class CodeFile(TypedDict):
    """What `study.json` says of one of the user's modules."""

    file: str  # its path from the result folder
    digest: str | None
    place: str | None  # see `_place_digest`


class UsersFiles:
    """The user's files that a study needs, as they are when it starts."""

    def __init__(self, plan: StudyPlan) -> None:
        jobs = [job for job in plan.jobs if not job.is_baseline]
        files = user_files.needed_files([part for job in jobs for part in job.run_spec.parts])
        # A named module may only hold an object, or pass on a class from elsewhere.
        named = re.findall(r"'([\w.]+?)(?:\.py)?:[\w.]+'", repr(plan.policies))
        loaded = user_files.users_modules()
        homes = {name: Path(str(loaded[name].__file__)) for name in named if name in loaded}
        files |= user_files.with_imports(homes)
        self._files = {name: file for name, file in sorted(files.items()) if file.is_file()}
        self._texts = {name: file.read_bytes() for name, file in self._files.items()}
        self._study_text = plan.file.read_bytes() if plan.file else None

    def record(self, folder: Path) -> dict[str, CodeFile]:
        """Return what the manifest says of each file, by module name."""
        return {
            name: CodeFile(
                file=_relative(file, folder),
                digest=user_files.digest_of_text(self._texts[name]),
                place=_place_digest(file),
            )
            for name, file in self._files.items()
        }

    def copy_into(self, folder: Path) -> None:
        copy = folder / store.SOURCE_COPY
        if self._study_text is not None:
            store.write_atomically(copy / "study.toml", self._study_text)
        for name, file in self._files.items():
            place = f"{_COPIED_SCRIPT}.py" if name == _MAIN else user_files.place_of(name, file)
            store.write_atomically(copy / place, self._texts[name])


def _relative(file: Path, folder: Path) -> str:
    """Only the file's name, where the path would lead through the user's home and so name them."""
    file = file.resolve()
    folder = folder.resolve()
    if file.is_relative_to(Path.home()) and not folder.is_relative_to(Path.home()):
        return file.name
    with contextlib.suppress(ValueError):  # on another drive
        return os.path.relpath(file, folder)
    return file.name


def _place_digest(file: Path) -> str:
    """Digest this machine and the file's whole path, which no stranger can do."""
    return hashlib.sha256(
        f"{uuid.getnode()} {platform.node()} {file.resolve()}".encode()
    ).hexdigest()


def require_stored(parameters: object) -> None:
    """study.json has only the type of a value that JSON cannot hold."""
    if found := re.search(r"'(<\w+>)'", repr(parameters)):
        raise ValueError(f"A parameter was an object, {found[1]}, which the folder cannot hold.")


class FolderCode:
    """Builds the policies and problems that a folder names. That executes their code."""

    def __init__(self, folder: Path, study: Mapping[str, Any], is_trusted: bool) -> None:
        self._folder = folder
        self._home = store.home_of(folder).resolve()
        self._record: Mapping[str, CodeFile] = study["code"]
        self._is_trusted = is_trusted

    def problem(self, point: dict[str, Any]) -> Problem:
        settings = store.load_problem(self._folder, point)
        if "payoff" in settings:
            require_stored(settings["payoff"])
            settings["payoff"] = self._with_objects(settings["payoff"])
        return Problem(**settings)

    def policy_spec(self, label: str, table: Mapping[str, Any]) -> PolicySpec:
        require_stored(table)
        return new_policy_spec(label, self._with_objects(table), [])

    def _with_objects(self, given: object) -> Any:
        """A policy's or a payoff's table, with each module:Object loaded."""
        if isinstance(given, Mapping):
            return {**given, "use": self._with_objects(given.get("use", ""))}
        if isinstance(given, list | tuple):
            return [*map(self._with_objects, given)]
        return self._loaded(given) if isinstance(given, str) and ":" in given else given

    def _loaded(self, reference: str) -> Any:
        for entry in (*registry.registered().values(), *payoff_setting.registered().values()):
            if entry.value == reference and entry.module not in self._record:
                return entry.name
        module, _, name = reference.partition(":")
        module = module.removesuffix(".py")
        for file in self._candidates(module):
            if self._is_the_users_own(module, file):
                loaded = _load(module, file, name)
                if self._is_trusted or self._is_defined_by_the_user(loaded):
                    return loaded
        if not self._is_trusted:
            raise PermissionError(
                f"{self._folder} names {reference}, which is not registered, and is not found "
                "among your own files as it played: it is missing, or it or a module that it "
                "imports has changed. If you trust the folder, give --trust, which executes its "
                "copy of the code, or else your files as they are."
            )
        return self._loaded_on_trust(module, name)

    def _candidates(self, module: str) -> Iterator[Path]:
        """Where the module was when it played, and where Python would find it now."""
        recorded = self._record.get(module)
        if recorded is None:
            return
        yield self._home / recorded["file"]
        if module == _MAIN:
            yield Path(Path(recorded["file"]).name)
        elif found := user_files.find_file(module, [str(Path.cwd()), *sys.path]):
            yield found

    def _is_the_users_own(self, module: str, file: Path) -> bool:
        if not (file.is_file() and user_files.is_users(module, str(file.resolve()))):
            return False
        has_played_here = self._record[module]["place"] == _place_digest(file)
        home = user_files.home_of(module, file.resolve())
        would_import = file if module == _MAIN else user_files.find_file(module, [str(home)])
        if would_import is None or would_import.resolve() != file.resolve():
            return False
        is_importable = any(Path(entry).resolve() == home for entry in ["", *sys.path])
        is_in_the_folder = file.resolve().is_relative_to(self._home)
        if not (has_played_here or (is_importable and not is_in_the_folder)):
            return False
        return all(
            name in self._record and self._record[name]["digest"] == user_files.source_digest(path)
            for name, path in user_files.with_imports({module: file}).items()
        )

    def _is_defined_by_the_user(self, loaded: object) -> bool:
        """A name such as mine:os.system reaches past the user's file."""
        names = {name for name in self._record if name != _MAIN}
        names |= {Path(self._record[_MAIN]["file"]).stem} if _MAIN in self._record else set()
        is_instance_of_ours = user_files.is_baseline(loaded)
        return is_instance_of_ours or not names.isdisjoint(user_files.defining_files([loaded]))

    def _loaded_on_trust(self, module: str, name: str) -> Any:
        copy = self._folder / store.SOURCE_COPY
        if module == _MAIN:
            for script in (copy / f"{_COPIED_SCRIPT}.py", *self._candidates(_MAIN)):
                if script.is_file():
                    return _load(_MAIN, script, name)
            raise ValueError(f"{name} is from a script or a notebook that the folder lacks.")
        homes = [user_files.home_of(module, file.resolve()) for file in self._candidates(module)]
        folders = [copy] if user_files.find_file(module, [str(copy)]) else [Path(), *homes]
        try:
            return user_code.load_object(f"{module}:{name}", folders)
        except ImportError as error:
            if not copy.is_dir():
                error.add_note("The folder has no copy of its code: that takes --keep-source.")
            raise


def _load(module: str, file: Path, name: str) -> Any:
    home = user_files.home_of(module, file.resolve())
    if module != _MAIN:
        return user_code.load_object(f"{module}:{name}", [home])
    guards = (node for node in ast.parse(file.read_bytes()).body if isinstance(node, ast.If))
    if not any(_MAIN in ast.unparse(guard.test) for guard in guards):
        raise ValueError(
            f"{name} is from a script that would run its study if it were imported, since it "
            f'has no `if __name__ == "__main__"`. Run {file} itself.'
        )
    return user_code.load_object(f"{file.stem}:{name}", [home])
