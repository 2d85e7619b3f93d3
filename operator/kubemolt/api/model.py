"""The base of everything that kubemolt stores: camelCase JSON, described by docstrings."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from kubemolt.api.objects import Json


class Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, use_attribute_docstrings=True)

    def to_json(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)
