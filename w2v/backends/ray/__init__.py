"""The Ray back end: synchronous CPU training, with the ids and the matrix partitioned over workers."""
