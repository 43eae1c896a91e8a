"""The operations of OpenAPI services, as tools."""
