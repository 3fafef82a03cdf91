"""The kernel's gRPC services. Handlers only translate, and decide nothing themselves."""
