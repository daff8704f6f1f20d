"""What the public functions say to arguments that they cannot use, in place of a traceback from deep inside."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from sparsebox.errors import InputError

_PIXELS = " To detect objects in pixels that are in memory, use `sparsebox.load_model(run)(image)`."


def checked(function: Callable[..., Any]) -> Callable[..., Any]:
    """Refuse what is no path where the annotation wants one, and text where it wants a number."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        for name, value in signature.bind(*arguments, **options).arguments.items():
            parameter = signature.parameters[name]
            if parameter.kind != parameter.VAR_KEYWORD:
                items = value if parameter.kind == parameter.VAR_POSITIONAL else [value]
                for item in items:
                    _check(function.__name__, name, item, parameter.annotation)
        with readable_names():
            return function(*arguments, **options)

    return call


def _check(function: str, name: str, value: Any, annotation: Any) -> None:
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    kinds = [get_origin(member) or member for member in members]
    if value is None and NoneType in kinds:
        return
    if set(kinds) <= {int, float, NoneType} and (value is None or isinstance(value, str | list | tuple)):
        raise InputError(f"{function}() takes a number as `{name}`, not {value!r:.50}.")
    if os.PathLike not in kinds:
        return
    lists = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Iterable) and kind is not str]
    single = tuple(kind for kind in kinds if isinstance(kind, type) and kind not in lists)
    if isinstance(value, (*single, *(kind for kind in lists if issubclass(kind, Mapping)))):
        return
    stranger = value
    if lists and isinstance(value, Iterator):  # as from `Path.glob`
        return
    if lists and isinstance(value, Iterable) and not isinstance(value, bytes) and getattr(value, "ndim", 1) == 1:
        if not (strangers := [item for item in value if not isinstance(item, single)]):
            return
        stranger = strangers[0]
    wanted = ["a path", *(f"a {kind.__name__}" for kind in single if kind not in (str, os.PathLike, NoneType))]
    wanted += ["a list of paths"] if lists else []
    pixels = any(hasattr(stranger, mark) for mark in ("ndim", "getpixel")) and function == "predict"
    raise InputError(
        f"{function}() takes {' or '.join(wanted)} as `{name}`, but got a value of type {type(stranger).__name__}."
        + (_PIXELS if pixels else "")
    )


@contextmanager
def readable_names() -> Iterator[None]:
    """Explain the failure of a library that takes only UTF-8, on a file's name that is not."""
    try:
        yield
    except UnicodeEncodeError as error:
        if not "\udc80" <= error.object[error.start] <= "\udcff":  # as Python spells such bytes
            raise
        near = error.object[max(0, error.start - 80) : error.end + 40]
        raise InputError(f"The name in {near!a} is not UTF-8. Rename that file or folder.") from None
