"""Keys: the place of each call and fact in its run, by which a resumed run finds it again."""

from typing import Any

from pydantic_core import core_schema


class Key(str):
    """`STEP/VISIT`, then the phase, then whatever tells this event from its siblings.

    A key never depends on when a reply arrived. One outside any step starts with `/`.
    """

    __slots__ = ()

    @classmethod
    def of(cls, *parts: str | int) -> Key:
        return cls("/".join(map(str, parts)))

    @property
    def place(self) -> Key:
        """The key of the visit to a step that holds this one."""
        return Key("/".join(self.split("/", 2)[:2]))

    @property
    def step(self) -> str:
        return self.partition("/")[0]

    @property
    def visit(self) -> int:
        return int(self.split("/", 2)[1])

    @property
    def phase(self) -> str:
        return self.split("/", 3)[2]

    @property
    def details(self) -> list[str]:
        """What follows the phase, such as a round and a proposal."""
        return self.split("/")[3:]

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        made = core_schema.no_info_after_validator_function(cls, core_schema.str_schema())
        return core_schema.json_or_python_schema(
            made,
            # A call's events and its entry in the record share one object.
            core_schema.union_schema(
                [core_schema.is_instance_schema(cls), made], mode="left_to_right"
            ),
            serialization=core_schema.simple_ser_schema("str"),
        )
