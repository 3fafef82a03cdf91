"""Generated from protos/myriad/v1 by `make protos`."""
