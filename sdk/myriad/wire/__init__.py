"""What crosses a gRPC connection: specs and resources as protos, and exceptions as statuses."""
