"""Lists and maps as Kubernetes' Go types have them: never null, and not written when empty."""

from collections.abc import Mapping, Sequence
from operator import not_
from typing import Annotated, Any, TypeAlias, TypeVar, get_args

from pydantic import Field, GetCoreSchemaHandler, GetPydanticSchema
from pydantic_core import CoreSchema, core_schema

T = TypeVar("T")


def _tuple_schema(source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
    """Read a list as a tuple, and `null`, which Go writes for some empty lists, as an empty one."""
    item = handler.generate_schema(get_args(source)[0])
    items = core_schema.tuple_schema([item], variadic_item_index=0)
    return core_schema.no_info_after_validator_function(
        lambda found: found or (),
        core_schema.nullable_schema(items),
        # `model_copy` does not validate, so the value may be a list.
        serialization=core_schema.plain_serializer_function_ser_schema(tuple, return_schema=items),
    )


Items: TypeAlias = Annotated[Sequence[T], GetPydanticSchema(_tuple_schema), Field(exclude_if=not_)]
Map: TypeAlias = Annotated[Mapping[str, T], Field(exclude_if=not_)]
