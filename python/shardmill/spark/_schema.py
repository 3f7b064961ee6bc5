"""The Spark schema of a source."""

from __future__ import annotations

from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructField, StructType

from .._tasks.source import PartitionedSource
from ._batches import FEATURES_COLUMN, to_arrow_column
from ._vectors import create_scalar_metadata, create_vector_field


def create_schema(source: PartitionedSource) -> StructType:
    """Returns the label, the features, the other row fields and the partition columns, in order."""
    rows = source.empty_rows
    if rows is None:
        return StructType([create_vector_field(FEATURES_COLUMN, source.feature_count)])
    features = create_vector_field(
        FEATURES_COLUMN, source.feature_count, rows.names, rows.categories
    )
    fields = {FEATURES_COLUMN: features}
    for name, values in source.get_empty_columns().items():
        categories = rows.label_categories if name == "label" else {}
        if values.ndim == 2:
            fields[name] = create_vector_field(name, values.shape[1], None, categories)
        else:
            data_type = from_arrow_type(to_arrow_column(values).type)
            metadata = create_scalar_metadata(categories.get(0))
            fields[name] = StructField(name, data_type, True, metadata)
    for name, values in source.partition_columns.items():
        if name.lower() in fields:
            raise ValueError(f"the partition column {name!r} is also a column of the rows")
        fields[name] = StructField(name, from_arrow_type(values.type))
    return StructType(sorted(fields.values(), key=lambda field: field.name != "label"))
