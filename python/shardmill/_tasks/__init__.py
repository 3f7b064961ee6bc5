"""The framework-independent half of the adapters for task schedulers such as Spark.

The driver opens a `source.PartitionedSource` and sends it to the tasks. Each task reads the
`batch.RowBatch` values of one partition, and may write them to a staging directory. The driver then
publishes the tasks' files with an `output.OutputCommitter`. Nothing here imports a scheduler.
"""
