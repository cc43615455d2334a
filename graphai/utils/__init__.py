"""Functions and pydantic models, described to a model as tools. Importing this imports pydantic."""

from ._schema import FunctionSchema, OpenAIAPI, Parameter, get_schemas

__all__ = ["FunctionSchema", "OpenAIAPI", "Parameter", "get_schemas"]
