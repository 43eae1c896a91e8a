"""Follows a JSON Schema's `$ref`, without ever fetching anything."""

from typing import Any


def target(reference: str, root: dict[str, Any]) -> Any:
    """What a reference leads to within the schema, or None."""
    import referencing
    from referencing.exceptions import Unresolvable

    registry: referencing.Registry[Any] = referencing.Registry()
    try:
        resolver = registry.resolver_with_root(referencing.Resource.opaque(root))
        return resolver.lookup(reference).contents
    except (Unresolvable, ValueError, TypeError):  # The last two: a name for a list or a number.
        return None
