"""What the classes in `runstream.events` are made on."""

from typing import Any

from ._native import Event


class _ByType(type):
    """Every event is a plain `Event`, which is the cheapest to make. Its `type` gives its class."""

    _type: str | None

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Event) and instance.type == cls._type


class TypedEvent(Event, metaclass=_ByType):
    _type: str | None = None

    def __init_subclass__(cls, type: str, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._type = type
